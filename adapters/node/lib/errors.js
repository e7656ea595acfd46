"use strict";

const STATUSES = { NOT_FROM_EDGE: 403, UNREADABLE: 503, UNSTORABLE: 500 };

class SessionError extends Error {
  name = "SessionError";

  /**
   * @param {keyof typeof STATUSES} code
   * @param {string} message
   * @param {ErrorOptions} [options]
   */
  constructor(code, message, options) {
    super(message, options);
    this.code = code;
    this.status = STATUSES[code];
  }
}

module.exports = { SessionError };
