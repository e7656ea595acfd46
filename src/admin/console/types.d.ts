// The members of the admin API's replies that the console reads. openapi.json has them all.

interface Operator {
  name: string;
  reach: "metrics" | "read" | "admin";
}

interface Revoked {
  revoked: number;
  /** Of a logout that has not finished. */
  id?: string;
  unnamed?: number;
  advice?: string;
  other_namespaces?: string[];
}

interface Logout extends Revoked {
  id: string;
  operator: string;
  user: string | null;
  handle: string | null;
  state: "running" | "stalled" | "lost" | "finished";
  searched: number | null;
}

interface Summary {
  handle: string;
  user: string | null;
  roles: string[];
  created: number;
  authenticated_at: number | null;
  last_accessed: number;
  expires: number | null;
  timeout: number | null;
  bound: boolean;
  client_address: string | null;
  user_agent: string | null;
}

interface Attributes {
  data: Record<string, unknown>;
  omitted?: string[];
}

interface SessionEvent extends Attributes {
  id: string;
  type: string;
  reason: string | null;
  operator?: string;
  handle: string;
  user: string | null;
  at: number;
}

interface Failure {
  at: number;
  attempts: number;
  error: string;
  event: SessionEvent | null;
}

interface Waiting {
  id: string;
  type: string | null;
  handle: string | null;
  user: string | null;
  attempts: number;
  error: string | null;
  next_attempt: number;
}

type Counts = Record<"login" | "deleted" | "expired", number>;

interface Stats {
  now: number;
  live: number;
  overdue: number;
  swept_at: number | null;
  webhooks_pending: number;
  webhooks_failing: number;
  webhook_lag: number;
  webhook_error: string | null;
  webhooks_failed: number;
  webhooks_dropped: number;
  refused_cookies: number;
  revocations_pending: number;
  events: Counts & { created: number };
  activity: (Counts & { at: number })[];
}

interface Finding {
  check: string;
  status: "ok" | "warning" | "error";
  message: string;
  toml?: string;
}

type Child = Node | string;

interface JSON {
  rawJSON?(text: string): unknown;
}
