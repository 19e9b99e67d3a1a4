/** A refusal by the server, or the kind "offline" when no answer came. */
export class ApiError extends Error {
  /** @param {{ kind: string, description: string, [field: string]: any }} failure */
  constructor(failure) {
    super(failure.description)
    this.kind = failure.kind
    /** Every field of the error, such as used_by. */
    this.detail = failure
  }
}

/** @param {boolean} sent Whether the request may have reached the server. */
export function offline(sent) {
  const description = sent
    ? 'The connection was lost before the server answered. '
      + 'The request may have taken effect: check before you repeat it.'
    : 'There is no connection to the server. Try again once it is back.'
  return new ApiError({ kind: 'offline', description })
}

/** @param {unknown} error @param {string[]} kinds @returns {error is ApiError} */
export const isKind = (error, ...kinds) => error instanceof ApiError && kinds.includes(error.kind)
