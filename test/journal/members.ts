// Members of a group that run no coordinator, on any etcd.
import { onTestFinished, vi } from "vitest";
import { nodeEnvironment } from "../../client/session/node-environment.ts";
import { joinGroup } from "../../coordinator/journal/etcd/group.ts";

export const until = (check) => vi.waitUntil(check, { timeout: 30_000, interval: 5 });

/** `journals` is there while it is active. */
export async function startMember(etcd, options = {}) {
  const events = [];
  const warnings = [];
  const log = { info() {}, warn: (fields, message) => warnings.push(`${message}: ${fields.reason}`) };
  const group = await joinGroup({ env: nodeEnvironment(), log, etcd, urls: ["ws://a:1"], ...options });
  const member = { group, events, warnings, journals: undefined };
  onTestFinished(() => group.leave());
  group.campaign({
    onFatal: (error) => events.push(error),
    async activate({ journals }) {
      events.push("active");
      member.journals = journals;
      return {
        async stop({ graceful }) {
          member.journals = undefined;
          events.push(graceful ? "stopped" : "deposed");
        },
      };
    },
  });
  return member;
}

/** For the contract: each start is a new member, to which the one before hands over. */
export function successiveMembers(connect, prefix) {
  let member;
  return async () => {
    await member?.group.leave();
    member = await startMember(connect(), { prefix, leaseSeconds: 30 });
    return until(() => member.journals);
  };
}

/** A simulated store with no network before it. */
export function directEtcd(store) {
  return {
    transact: async (transaction) => store.transact(transaction),
    grantLease: async (seconds) => store.grantLease(seconds),
    renewLease: async (lease) => store.renewLease(lease),
    revokeLease: async (lease) => store.revokeLease(lease),
    compact: async () => {},
    close() {},
  };
}
