"use strict";

const { Edge } = require("./edge.js");
const { SessionError } = require("./errors.js");
const { session } = require("./express.js");
const { readSession, withSession } = require("./fetch.js");
const { MemoryEdge } = require("./memory.js");

module.exports = { Edge, MemoryEdge, SessionError, readSession, session, withSession };
