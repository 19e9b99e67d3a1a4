/**
 * One stored string. A browser may forbid storage; nothing is remembered then.
 * @param {'localStorage' | 'sessionStorage'} area
 * @param {string} key
 */
export function stored(area, key) {
  return {
    get() {
      try {
        return window[area].getItem(key) ?? ''
      } catch {
        return ''
      }
    },
    /** @param {string} value */
    set(value) {
      try {
        if (value) window[area].setItem(key, value)
        else window[area].removeItem(key)
      } catch {
        // It holds until the page is loaded again.
      }
    },
  }
}
