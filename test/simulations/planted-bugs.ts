// Bugs that the simulator must catch. Each replaces a method of the shipping code.
import { SharedFile } from "../../coordinator/concentrator/shared-files.ts";
import { Allocator } from "../../coordinator/core/allocator.ts";
import { LockTable } from "../../coordinator/core/lock-table.ts";
import { ChangeQueue } from "../../coordinator/engine/change-queue.ts";
import { Engine } from "../../coordinator/engine/engine.ts";
import { ObjectCache } from "../../coordinator/engine/object-cache.ts";
import { EngineTransaction } from "../../coordinator/engine/transaction.ts";
import { DumpPlan } from "../../coordinator/files/dump-plan.ts";
import { Dumps } from "../../coordinator/files/dumps.ts";
import { LoadedFile } from "../../coordinator/files/loaded-file.ts";
import { ObjectLocks } from "../../coordinator/files/object-locks.ts";
import { OwnedFile } from "../../coordinator/files/owned-file.ts";
import { Roster } from "../../coordinator/files/roster.ts";
import { Image } from "../../coordinator/files/snapshots.ts";
import { FileState } from "../../coordinator/files/state.ts";
import { CacheBypass } from "../../shared/cache-bypass.ts";
import { Fence } from "../../shared/dumper/fence.ts";
import { PairedLock } from "../../shared/paired-lock.ts";
import { ExtentSet } from "../../shared/extents.ts";
import { HeldFile } from "../../shared/dumper/held-file.ts";
import { HostPin } from "../../shared/dumper/host-pin.ts";
import { encodePieces } from "../../shared/free-space.ts";
import { ENTRY_BYTES } from "../../shared/protocol/changes.ts";
import { BufferedTransaction } from "../../shared/transactions/buffered-transaction.ts";
import { DataIo } from "../../shared/transactions/data-io.ts";

const NO_ORDER = /No serial order/;
const WRONG_IMAGE = /The image of .*take snapshot|No serial order/;
const nothing = () => {};

/** `replacements` are a class, a method's name, and a function that takes the original and the arguments. */
export const plantedBugs = [
  {
    bug: "the coordinator answers before the sync",
    faults: ["kill", "powerCut"],
    verdict: NO_ORDER,
    replacements: [[LoadedFile, "answerWhenDurable", (_, reply, result) => reply.ok(result)]],
  },
  {
    bug: "a concentrator answers a write before its sync",
    scenario: "concentrators",
    faults: ["powerCut"],
    verdict: /No serial order|damaged|CORRUPT/,
    replacements: [[SharedFile, "change", (change, _sync, work) => change(false, work)]],
  },
  {
    bug: "a vanished client's space is reused",
    scenario: "takeover",
    verdict: NO_ORDER,
    replacements: [
      [
        Roster,
        "tick",
        function (tick, elapsedMs) {
          for (const { id, peer, writable } of this.members.values()) {
            if (!writable || peer.silentMs < 1500) continue;
            this.leave(id);
            peer.drop("given up for dead");
          }
          tick(elapsedMs);
        },
      ],
    ],
  },
  {
    bug: "freed space is reused before the dump",
    faults: [],
    verdict: NO_ORDER,
    replacements: [
      [
        FileState,
        "commit",
        function (commit, ...record) {
          commit(...record);
          for (const extent of this.active.freed.subtract(0, Infinity)) this.allocator.free(...extent);
        },
      ],
    ],
  },
  {
    bug: "a resend is not recognized",
    faults: ["loseReply", "cut"],
    verdict: NO_ORDER,
    replacements: [
      [
        LoadedFile,
        "answerAgain",
        function (_, { member, number }) {
          this.state.writer(member).receipts.delete(number);
          return false;
        },
      ],
    ],
  },
  {
    bug: "the dumper writes without the exclusive flock",
    faults: [],
    verdict: /changed under a stock reader/,
    replacements: [[HeldFile, "exclude", () => true]],
  },
  {
    bug: "dirty bytes are cleared without a confirmation",
    faults: ["kill", "ioError"],
    verdict: NO_ORDER,
    replacements: [
      [
        Dumps,
        "begin",
        (begin, file, kind) => {
          const plan = begin(file, kind);
          if (kind === "dump") file.record({ type: "dumped" });
          return plan;
        },
      ],
      [
        DumpPlan,
        "confirm",
        function (confirm, closing) {
          if (this.kind !== "dump") confirm(closing);
        },
      ],
    ],
  },
  {
    bug: "a commit's versions are not checked",
    faults: [],
    verdict: NO_ORDER,
    replacements: [[LoadedFile, "isStale", () => false]],
  },
  {
    bug: "a client commits raw data that it has not synced",
    faults: ["powerCut"],
    verdict: NO_ORDER,
    replacements: [[DataIo, "sync", async () => {}]],
  },
  {
    bug: "the dumper confirms what it has not synced",
    faults: ["powerCut"],
    verdict: NO_ORDER,
    replacements: [[HeldFile, "sync", async () => {}]],
  },
  {
    bug: "a half-dumped file is not marked",
    scenario: "hdf5",
    faults: ["kill", "powerCut"],
    verdict: /finds it damaged|No serial order/,
    replacements: [
      [
        HeldFile,
        "writeDump",
        async function (_, writes, stamp) {
          await this.write(writes);
          await this.writeStamp(stamp);
          await this.format.end.write(this.data.storage, stamp.address);
        },
      ],
    ],
  },
  {
    bug: "a dump does not sync between the mark and its writes",
    scenario: "hdf5",
    faults: ["powerCut"],
    verdict: /finds it damaged|No serial order/,
    replacements: [
      [
        HeldFile,
        "writeDump",
        async function (_, writes, stamp) {
          await this.writeBehindNoEnd(writes, false);
          await this.writeStamp(stamp);
          await this.format.end.write(this.data.storage, stamp.address);
        },
      ],
    ],
  },
  {
    bug: "space that a snapshot shows is reused",
    scenario: "snapshots",
    faults: [],
    verdict: WRONG_IMAGE,
    replacements: [
      [
        Image,
        "uses",
        function (_, address, length) {
          return this.sources.within(address, length);
        },
      ],
    ],
  },
  {
    bug: "the space where a snapshot's bytes were saved is reused",
    scenario: "snapshots",
    faults: [],
    verdict: WRONG_IMAGE,
    replacements: [
      [
        Image,
        "uses",
        function (_, address, length) {
          return this.shownInPlace(address, length);
        },
      ],
    ],
  },
  {
    bug: "a dump overwrites what a snapshot shows, and saves nothing",
    scenario: "snapshots",
    faults: [],
    verdict: WRONG_IMAGE,
    replacements: [[DumpPlan, "planSaves", nothing]],
  },
  {
    bug: "a redirect's source is reused before it is copied into place",
    scenario: "snapshots",
    faults: [],
    verdict: NO_ORDER,
    replacements: [
      [
        FileState,
        "confirmWriteBack",
        function (confirmWriteBack, list) {
          // What a write-back has parked is spared, so only the sources of overwrites go early.
          const { dirty, freed } = this.frozen;
          const sources = dirty.redirects.toArray().filter(([, length]) => length > 16_384);
          confirmWriteBack(list);
          const early = sources.flatMap(([, length, source]) => freed.subtract(source, length));
          this.release(early, list);
        },
      ],
    ],
  },
  {
    bug: "a write-back writes where a stock reader looks",
    faults: [],
    verdict: /changed under a stock reader/,
    replacements: [
      [
        DumpPlan,
        "planWriteBack",
        function (planWriteBack) {
          const { state } = this.file;
          const { hidden } = state;
          state.hidden = new ExtentSet([[0, state.allocator.eoa]]);
          planWriteBack();
          state.hidden = hidden;
        },
      ],
    ],
  },
  {
    bug: "writers get in before the guard",
    scenario: "stock-writer",
    faults: [],
    verdict: /libhdf5 writes a file that has just had a commit/,
    replacements: [
      [
        FileState,
        "open",
        function (open, list) {
          open(list);
          this.opening = false;
        },
      ],
    ],
  },
  {
    bug: "a power cut can tear the header that has the guard",
    scenario: "stock-writer",
    faults: [],
    verdict: /Only damage keeps libhdf5 out/,
    replacements: [[HeldFile, "writeBehindNoEnd", (write, writes, _, holes) => write(writes, false, holes)]],
  },
  {
    bug: "a successor does not repeat the guard's removal",
    scenario: "stock-writer",
    faults: [],
    verdict: /CORRUPT|fails its check|refuses to write the finished file/,
    replacements: [
      [
        HeldFile,
        "closingEdit",
        function (closingEdit, ...space) {
          this.isFirst = true;
          return closingEdit(...space);
        },
      ],
      [
        HeldFile,
        "trim",
        function (trim, length, writes, holes) {
          return trim(length, this.isFirst ? writes : { writes: [], copies: [] }, holes);
        },
      ],
    ],
  },
  {
    bug: "a free lock is taken for proof that another host's owner has gone",
    scenario: "hosts",
    faults: [],
    verdict: /acknowledged row \d+ is lost/,
    replacements: [
      [HostPin, "assertMaySucceed", async () => {}],
      [HostPin, "take", async () => true],
    ],
  },
  {
    bug: "a host reads and writes through its cache",
    scenario: "succession",
    faults: [],
    verdict: /No serial order|was lost|CORRUPT/,
    replacements: [[CacheBypass, "prepare", (prepare, path) => prepare(path) && path.includes(".coord")]],
  },
  {
    bug: "a flock is taken to reach other hosts",
    scenario: "succession",
    faults: [],
    verdict: /stock reader/,
    replacements: [[PairedLock, "takeRecordLock", () => true]],
  },
  {
    bug: "an owner that has been replaced never notices",
    scenario: "succession",
    faults: [],
    verdict: /No serial order|DUMP_BLOCKED/,
    replacements: [[Fence, "read", async (read, term) => ({ ...(await read(term)), isOver: false })]],
  },
  {
    bug: "locks do not exclude",
    faults: [],
    verdict: /both hold object/,
    replacements: [
      [LockTable, "blockers", () => [].values()],
      [ObjectLocks, "isHeldByOther", () => false],
    ],
  },
  {
    bug: "a lease never runs out",
    scenario: "takeover",
    verdict: /was held up/,
    replacements: [[ObjectLocks, "tick", nothing]],
  },
  {
    bug: "space is never freed",
    faults: [],
    verdict: /bytes are live/,
    replacements: [[BufferedTransaction, "free", nothing]],
  },
  {
    bug: "the engine answers before the sync",
    scenario: "python",
    faults: ["kill", "powerCut"],
    verdict: /No serial order|Batch/,
    replacements: [
      [
        ChangeQueue,
        "answer",
        function (_, { reply }, outcome, seq) {
          const position = { life: this.engine.file.state.facts.life, seq };
          if (outcome instanceof Error) reply.fail(outcome);
          else reply.ok({ ...outcome, mark: position });
        },
      ],
      [Engine, "durable", async () => {}],
    ],
  },
  {
    bug: "the engine runs a resent change again",
    scenario: "python",
    faults: ["loseReply", "cut"],
    verdict: NO_ORDER,
    replacements: [
      [
        ChangeQueue,
        "add",
        function (add, change) {
          this.engine.file.state.writer(change.member.id).receipts.delete(change.number);
          add(change);
        },
      ],
    ],
  },
  {
    bug: "the engine commits what it based on old bytes",
    scenario: "python",
    faults: [],
    verdict: /No serial order|crashed|failed/,
    replacements: [[EngineTransaction, "conflicts", () => false]],
  },
  {
    bug: "the engine's cache outlasts a client's commit",
    scenario: "rush",
    faults: [],
    verdict: /No serial order|crashed|failed/,
    replacements: [
      [
        ObjectCache,
        "current",
        function (current, object) {
          return this.objects.get(object) ?? current(object);
        },
      ],
    ],
  },
  {
    bug: "a batch goes on after its failure",
    scenario: "python",
    faults: [],
    verdict: /Batch \d+ left/,
    replacements: [
      [
        ChangeQueue,
        "add",
        (add, change) => add({ ...change, request: { ...change.request, after: undefined } }),
      ],
    ],
  },
  {
    bug: "the record of free space is the one that the open period began with",
    scenario: "reopening",
    faults: [],
    verdict: /the free space/,
    replacements: [
      [
        Allocator,
        "inherit",
        function (inherit, pieces) {
          inherit((this.inherited = pieces));
        },
      ],
      [
        OwnedFile,
        "offerClosingSpace",
        function (offer) {
          const { end, bytes } = offer();
          const stale = this.epoch.file.state.allocator.inherited.filter(([at, size]) => at + size <= end);
          return { end, bytes: stale.length > 0 ? encodePieces(stale) : bytes };
        },
      ],
    ],
  },
  {
    bug: "the record of free space lacks a piece",
    scenario: "reopening",
    faults: [],
    verdict: /bytes were lost/,
    replacements: [
      [
        OwnedFile,
        "offerClosingSpace",
        (offer) => ({ ...offer(), bytes: offer().bytes.subarray(ENTRY_BYTES) }),
      ],
    ],
  },
];

/** Gives the function that takes the bug out again. */
export function plant({ replacements }) {
  const originals = replacements.map(([type, name, replacement]) => {
    const original = type.prototype[name];
    if (!original) throw new Error(`${type.name} has no method ${name}`);
    type.prototype[name] = function (...args) {
      return replacement.call(this, original.bind(this), ...args);
    };
    return () => void (type.prototype[name] = original);
  });
  return () => originals.forEach((restore) => restore());
}
