// A real etcd, through its JSON gateway. Bytes travel in base64, 64-bit numbers as text, and zeros are left out.
import { hasCode } from "../../../shared/errors.ts";
import { ignore } from "../../../shared/wait.ts";
import type { Condition, Etcd, EtcdOperation, KeyValue } from "./etcd.ts";
import { GatewayHttp, type GatewayOptions } from "./gateway-http.ts";

interface WireEntry {
  key: string;
  value?: string;
  create_revision: string;
  mod_revision: string;
  lease?: string;
}

interface WireOutcome {
  header: { revision: string };
  succeeded?: boolean;
  responses?: { response_range?: { kvs?: WireEntry[] } }[];
}

function base64(data: string | Uint8Array): string {
  return Buffer.from(data).toString("base64");
}

function encodeCondition({ key, field, equals }: Condition): object {
  return field === "createRevision"
    ? { key: base64(key), result: "EQUAL", target: "CREATE", create_revision: equals }
    : { key: base64(key), result: "EQUAL", target: "MOD", mod_revision: equals };
}

function encodeOperation(operation: EtcdOperation): object {
  const key = base64(operation.key);
  if (operation.kind === "put")
    return { request_put: { key, value: base64(operation.value), lease: operation.lease } };
  const range = { key, range_end: operation.end && base64(operation.end) };
  return operation.kind === "get"
    ? { request_range: { ...range, limit: operation.limit } }
    : { request_delete_range: range };
}

function decodeEntry(entry: WireEntry): KeyValue {
  return {
    key: Buffer.from(entry.key, "base64").toString(),
    value: Buffer.from(entry.value ?? "", "base64"),
    createRevision: Number(entry.create_revision),
    modRevision: Number(entry.mod_revision),
    lease: entry.lease,
  };
}

function unlessGone(error: unknown): void {
  if (!hasCode(error, "NOT_FOUND")) throw error;
}

/** Checks the options, and connects on first use. */
export function etcdGateway(options: GatewayOptions): Etcd {
  const gateway = new GatewayHttp(options);
  return {
    async transact({ conditions, success, failure }, timeoutMs) {
      const request = {
        compare: conditions.map(encodeCondition),
        success: success.map(encodeOperation),
        failure: failure.map(encodeOperation),
      };
      const {
        header,
        succeeded = false,
        responses = [],
      } = await gateway.post<WireOutcome>("kv/txn", request, timeoutMs);
      const results = responses.map((response) => response.response_range?.kvs?.map(decodeEntry) ?? []);
      return { succeeded, revision: Number(header.revision), results };
    },
    grantLease: async (TTL, timeoutMs) =>
      (await gateway.post<{ ID: string }>("lease/grant", { TTL }, timeoutMs)).ID,
    renewLease: async (ID, timeoutMs) =>
      Number((await gateway.post<{ TTL?: string }>("lease/keepalive", { ID }, timeoutMs)).TTL) > 0,
    revokeLease: (ID, timeoutMs) => gateway.post("lease/revoke", { ID }, timeoutMs).then(ignore, unlessGone),
    compact: (revision, timeoutMs) =>
      gateway.post("kv/compaction", { revision }, timeoutMs).then(ignore, unlessGone),
    close: () => gateway.close(),
  };
}
