// What the Node apps share. conformance.test.js describes the requests.
import { Edge } from "edge-session";

export const edge = new Edge({ url: process.env.EDGE_URL, secret: process.env.SECRET, audience: process.env.AUDIENCE });

/** `own` are the steps that each framework does in its own way. */
export async function run(steps, session, own) {
  const actions = {
    get: (name) => (Object.hasOwn(session.data, name) || session.data[name] !== undefined ? session.data[name] : "absent"),
    set: (name, value) => void (session.data[name] = value),
    remove: (name) => void delete session.data[name],
    push: (name, item) => void session.data[name].items.push(item),
    keys: () => Object.keys(session.data).filter((name) => !/^(_|passport$|flash$)/.test(name)).sort(),
    increment: (name, amount) => session.increment(name, amount),
    append: (name, item) => session.append(name, item),
    merge: (name, patch) => session.merge(name, patch),
    revokeOthers: () => session.revokeOthers(),
    roles: () => session.roles,
    meet: async (url) => void (await (await fetch(url)).text()),
    register: () => {},
    ...own,
  };
  const results = [];
  for (const [name, ...args] of steps) results.push((await actions[name](...args)) ?? null);
  return results;
}

export function changeLate(data, isNested) {
  if (isNested) data.cart.items.push("late");
  else data.cart = "late";
}
