// A plain script, so that it runs before the first paint and a chosen theme does not flash.
try {
  document.documentElement.dataset.theme = localStorage.getItem('tandem.theme') ?? 'system'
} catch {
  // The browser keeps no storage for this page, so it follows the system.
}
