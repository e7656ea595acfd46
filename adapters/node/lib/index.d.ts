/// <reference types="node" />
import type { IncomingMessage, ServerResponse } from "node:http";

export interface EdgeOptions {
  /** Where this app reaches the edge, to fetch large attributes and public keys. */
  url: string;
  /** The edge's `origin_secret`, which every request must then carry. */
  secret?: string;
  /** This app's `origin` in the edge's settings. Every request must then be signed for it. */
  audience?: string;
  /** Checks neither. Only for an app that nothing but the edge can reach. */
  insecureTrustAnyCaller?: boolean;
  /** Milliseconds for one call to the edge. The default is 5000. */
  timeout?: number;
}

/** The edge in front of this app. */
export class Edge {
  constructor(options: EdgeOptions);
  private brand: never;
}

/** Takes the place of `Edge` in an app's tests. Sessions stay in this process and never expire. */
export class MemoryEdge {
  /** Starts a session of that user, and returns the value for a request's `Cookie` header. */
  login(user: string, roles?: string[], data?: Record<string, unknown>): string;
}

/** No message holds a secret, a link or an attribute's value. */
export class SessionError extends Error {
  readonly code: "NOT_FROM_EDGE" | "UNREADABLE" | "UNSTORABLE";
  /** 403, 503 or 500, in the order of the codes. */
  readonly status: number;
}

/** An app names its attributes by augmenting this interface. */
export interface SessionData {
  [name: string]: any;
}

export interface EdgeSession {
  /** The attributes. Assign, delete or edit them in place. */
  readonly data: SessionData;
  /** Who is logged in, here or at any other app behind the edge. */
  readonly user: string | null;
  readonly roles: string[];
  /** Names the session for its whole life, and is no credential. It is null until the session is stored. */
  readonly handle: string | null;
  /** The other members of `Edge-Session` as the request brought them, such as `claims` and `csrf`. */
  readonly context: Record<string, any>;
  /** Logs in, with a new id. Of another user's session, only what this request has assigned is kept. */
  login(user: string, roles?: string[]): void;
  /** Ends the session. Whatever is set afterwards starts a new one. */
  logout(): void;
  /** Gives the session a new id. */
  rotate(): void;
  /** Makes the cookie outlast the browser, with the edge's `remember_timeout`. */
  remember(): void;
  /** Sets this session's idle limit. */
  setTimeout(seconds: number): void;
  /** Ends the user's other sessions. */
  revokeOthers(): void;
  /** Adds to the number that is stored when the response leaves, so that parallel requests lose nothing. */
  increment(name: string, amount?: number): void;
  /** Adds items to the stored list, as `increment` adds to a number. */
  append(name: string, ...items: unknown[]): void;
  /** Changes members of the stored object, as `increment` changes a number. Null removes a member. */
  merge(name: string, patch: Record<string, unknown>): void;
}

export type Callback = (error?: any) => void;

/** `req.session`, as express-session has it. */
export interface ExpressSession extends SessionData {
  readonly id: string;
  /** Setting `maxAge` or `expires` makes the cookie last, and sets the idle limit. The rest is the edge's. */
  readonly cookie: { maxAge?: number | null; expires?: Date | null; readonly originalMaxAge: number | null };
  regenerate(callback: Callback): this;
  destroy(callback?: Callback): this;
  /** Drops the changes made since the last `save`. It does not see those of other requests. */
  reload(callback: Callback): this;
  /** Reports now if the changes can't be stored. They are stored when the response's head leaves. */
  save(callback?: Callback): this;
  touch(): this;
}

export interface SessionOptions {
  /** Where in `req.session` the app keeps its user. The default is "passport.user". */
  loginKey?: string;
  /** From that key's value to the user's name at the edge. By default a string or number, or its `username` or `id`. */
  toName?(value: any, request: IncomingMessage): string;
  /** The reverse, for a login made elsewhere. Undefined means a user whom this app does not know. */
  fromName?(name: string, roles: string[]): unknown;
  /** From that key's value to the roles of a new login. */
  roles?(value: any, request: IncomingMessage): string[];
  /** Whether `req.session = null` ends the session. The default is "keep". */
  unset?: "keep" | "destroy";
  /** Told of a change that was found unstorable too late to throw. The response has failed. By default it logs. */
  onError?(error: unknown, request: IncomingMessage): void;
}

/** Middleware in place of express-session. */
export function session(
  edge: Edge | MemoryEdge,
  options?: SessionOptions,
): (request: IncomingMessage, response: ServerResponse, next: Callback) => void;

/** Gives a handler of `Request` its session, and puts the changes on its `Response`. */
export function withSession<R extends Request, Rest extends unknown[]>(
  edge: Edge | MemoryEdge,
  handler: (request: R, session: EdgeSession, ...rest: Rest) => Response | Promise<Response>,
): (request: R, ...rest: Rest) => Promise<Response>;

/** A read-only session, for code that has a request's headers and no response. */
export function readSession(edge: Edge | MemoryEdge, headers: Pick<Headers, "get">): Promise<EdgeSession>;

declare global {
  namespace Express {
    interface Request {
      session: ExpressSession;
      sessionID: string;
      /** What express-session lacks: `user`, `roles`, `increment`, `append`, `merge` and more. */
      edgeSession: EdgeSession;
    }
  }
}
