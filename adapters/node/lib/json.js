// JSON as the two headers need it.
"use strict";

const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/**
 * Node sends a header as Latin-1, and no header may hold U+007F.
 *
 * @param {unknown} value
 */
function asciiJson(value) {
  return JSON.stringify(value).replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * What `JSON.parse` makes of the integers in the text that it has to round, such as Java's larger longs.
 *
 * @param {string} text
 */
function roundedIntegers(text) {
  const tokens = /\d{16}/.test(text) ? (text.match(STRING_OR_NUMBER) ?? []) : [];
  return tokens.filter((token) => /^-?\d{16,21}$/.test(token) && String(Number(token)) !== token).map(Number);
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Unlike an assignment, this treats "__proto__" as any other name.
 *
 * @param {object} object
 * @param {string} name
 * @param {unknown} value
 */
function put(object, name, value) {
  Object.defineProperty(object, name, { value, configurable: true, enumerable: true, writable: true });
}

module.exports = { asciiJson, isObject, put, roundedIntegers };
