// The election, the stored keys and their damage, on a simulated etcd.
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { etcdGateway } from "../../coordinator/journal/etcd/gateway.ts";
import { H5CoordError } from "../../shared/errors.ts";
import { EtcdStore } from "../../simulations/failover/etcd-store.ts";
import { bytes, readBack } from "./contract.ts";
import { directEtcd, startMember, until } from "./members.ts";

function scene() {
  const store = new EtcdStore(() => () => {});
  const change = (...success) => store.transact({ conditions: [], success, failure: [] });
  const start = (options = {}) => startMember(directEtcd(store), options);
  return {
    store,
    start,
    find: (folder) => store.find({ key: `/h5coord/v1/${folder}/`, end: `/h5coord/v1/${folder}0` }),
    put: (key, value) => change({ kind: "put", key, value: Buffer.from(value) }),
    remove: (key) => change({ kind: "delete", key }),
    journals: async () => {
      const member = await start();
      return until(() => member.journals);
    },
  };
}

test("one member is active, the other names it, and takes over when it leaves", async () => {
  const { start } = scene();
  const first = await start({ urls: ["ws://a:1"] });
  await until(() => first.journals);
  const second = await start({ urls: ["ws://b:1"] });
  const { epoch } = first.group.status().active;
  expect(second.group.status()).toMatchObject({
    name: first.group.name,
    role: "standby",
    active: { urls: ["ws://a:1"], epoch },
    members: ["ws://a:1", "ws://b:1"],
  });
  expect(second.group.whyNotActive()).toMatch(/the active one is ws:\/\/a:1/);
  expect([await first.group.sharedToken("one"), await second.group.sharedToken("two")]).toEqual([
    "one",
    "one",
  ]);
  await first.group.leave();
  await until(() => second.journals);
  expect(first.events).toEqual(["active", "stopped"]);
  expect(second.group.status().active.epoch).toBeGreaterThan(epoch);
});

test.each([
  ["append", (journal) => journal.append(bytes("stale"), true)],
  ["replace", (journal) => journal.replace(bytes("stale"), true)],
  ["confirm", (journal) => journal.confirm()],
  ["destroy", (journal) => journal.destroy()],
])("%s fails once the term is over, before the member has noticed", async (_, call) => {
  const { start, remove } = scene();
  const member = await start();
  const journal = await (await until(() => member.journals)).create("j", bytes("a"), true);
  remove("/h5coord/v1/leader");
  await expect(call(journal)).rejects.toMatchObject({ code: "NOT_ACTIVE" });
  expect(await readBack(await until(() => member.journals))).toEqual(["a"]);
  expect(member.events).toEqual(["active", "deposed", "active"]);
});

test("a batch whose last part never came is dropped, also from the middle", async () => {
  const { journals, find, remove } = scene();
  const store = await journals();
  await (await store.create("j", bytes("a"), true)).append(bytes("b", "x".repeat(2 ** 21)), true);
  remove(find("entries").at(-1).key);
  const { journal, records } = await store.open("j");
  expect(records).toHaveLength(1);
  await journal.append(bytes("c"), true);
  expect(await readBack(store)).toEqual(["a", "c"]);
});

const refuse = (code) => () => {
  throw new H5CoordError(code, "etcd refuses");
};

test("a snapshot that lands in a full etcd, which refuses to read it back, is kept", async () => {
  const { start, store } = scene();
  const member = await start();
  const journal = await (await until(() => member.journals)).create("j", bytes("a"), true);
  const transact = store.transact.bind(store);
  vi.spyOn(store, "transact")
    .mockImplementationOnce((transaction) => transact(transaction) && refuse("DISK_FULL")())
    .mockImplementationOnce(refuse("DISK_FULL"));
  await expect(journal.replace(bytes("b"), true)).rejects.toThrow("etcd refuses");
  expect(await readBack(await until(() => member.journals))).toEqual(["b"]);
});

test("an append that timed out, and that a full etcd then refuses to read back, cannot land later", async () => {
  const { start, store } = scene();
  const member = await start();
  const journal = await (await until(() => member.journals)).create("j", bytes("a"), true);
  const transact = store.transact.bind(store);
  const refusals = ["UNREACHABLE", "DISK_FULL", "DISK_FULL"];
  let late;
  vi.spyOn(store, "transact").mockImplementation((transaction) => {
    if (transaction.conditions.length === 0 || refusals.length === 0) return transact(transaction);
    late ??= transaction;
    return refuse(refusals.shift())();
  });
  await expect(journal.append(bytes("late"), true)).rejects.toThrow("etcd refuses");
  const active = await until(() => member.journals);
  expect(await readBack(active)).toEqual(["a"]);
  transact(late);
  expect(await readBack(active)).toEqual(["a"]);
});

test("a changed or missing entry before the end is reported", async () => {
  const { journals, find, put, remove } = scene();
  const store = await journals();
  const journal = await store.create("j", bytes("a"), true);
  for (const text of ["b", "c", "d"]) await journal.append(bytes(text, text), true);
  const victims = [...find("heads"), ...find("entries").slice(0, -1)];
  const damage = fc.option(fc.tuple(fc.nat(), fc.nat(3), fc.uint8Array({ maxLength: 6 })));
  const property = fc.asyncProperty(fc.constantFrom(...victims), damage, async ({ key, value }, edit) => {
    if (edit) {
      const at = edit[0] % value.length;
      const changed = Buffer.concat([value.subarray(0, at), edit[2], value.subarray(at + edit[1])]);
      put(key, changed);
    } else if (!key.includes("/heads/")) remove(key);
    const outcome = await readBack(store).catch((error) => error.code ?? error);
    put(key, value);
    expect(["JOURNAL_DAMAGED", "abbccdd".split("")]).toContainEqual(outcome);
  });
  await fc.assert(property, { seed: 4, numRuns: 500 });
});

test("format 1 of the keys stays as it is", async () => {
  const { journals, put } = scene();
  const entries = "/h5coord/v1/entries/j/000000000001-000000000001";
  put("/h5coord/format", "1");
  put("/h5coord/v1/heads/j", '{"generation":"000000000001-000000000001"}');
  put(`${entries}/000000000000`, Buffer.from("48bf131803010000000100000061", "hex"));
  put(`${entries}/00000000010e`, Buffer.from("c94445a0030200000002000000000000006263", "hex"));
  expect(await readBack(await journals())).toEqual(["a", "bc", ""]);
});

test("keys of another format are refused, and left alone", async () => {
  const { start, put, store } = scene();
  const { revision } = put("/h5coord/format", "2");
  await expect(start()).rejects.toMatchObject({
    code: "NEWER_FORMAT",
    message: expect.stringMatching(/have format "2".*Upgrade h5coord/),
  });
  expect(store.revision).toBe(revision);
});

test.each([
  [{ leaseSeconds: 1 }, /--etcd-lease/],
  [{ leaseSeconds: 2.5 }, /--etcd-lease/],
  [{ prefix: " / " }, /--etcd-prefix/],
])("the setting %j is refused", async (options, message) => {
  await expect(scene().start(options)).rejects.toThrow(message);
});

test.each([
  [{ urls: " , " }, /needs URLs/],
  [{ urls: "ws://127.0.0.1:2379" }, /is no etcd URL/],
  [{ urls: "http://me:secret@127.0.0.1:2379" }, /^An etcd URL takes no user or password. Use --etcd-user$/],
  [{ urls: "http://127.0.0.1:2379", ca: "" }, /is not https/],
  [{ urls: "127.0.0.1:2379", ca: "no PEM" }, /must be PEM files/],
  [{ urls: "127.0.0.1:2379", cert: "" }, /go together/],
  [{ urls: "127.0.0.1:2379", user: "me" }, /H5COORD_ETCD_PASSWORD/],
])("the way to etcd %j is refused", (options, message) => {
  expect(() => etcdGateway(options)).toThrow(message);
});
