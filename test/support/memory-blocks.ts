// A strict `Blocks` in memory, for one client. It fails on every use that the real one need not tolerate.
import assert from "node:assert/strict";
import { H5CoordError } from "../../shared/errors.ts";
import { hdf5Format } from "../../shared/hdf5/structures/superblock.ts";
import { MemoryStorage } from "../../shared/storage/memory-storage.ts";
import { deferred, waitFor } from "../../shared/wait.ts";

const [FREE, UNCLAIMED, FIRST_OWNER] = [0, 1, 2];
const GARBAGE = 0xa5;
const RERUN = Symbol("run again");

const clock = {
  now: () => performance.now(),
  wall: () => Date.now(),
  soon: (callback) => void setImmediate(() => callback()),
  after(ms, callback) {
    const timer = setTimeout(() => callback(), ms);
    return () => clearTimeout(timer);
  },
};

class MemoryTransaction {
  position = { life: "memory", seq: Infinity };
  undo = [];
  callbacks = [];
  touched = new Set();
  written = 0;
  narrowed = false;
  ended = false;

  constructor(blocks, writable) {
    this.blocks = blocks;
    this.writable = writable;
  }

  /** Checks that the range is allocated and belongs to no other object. */
  claim(object, address, length, verb) {
    const { owners, end } = this.blocks;
    assert(!this.ended, `${verb} after the operation returned`);
    assert(
      [object, address, length].every((n) => Number.isSafeInteger(n) && n >= 0),
      `${verb} ${object} ${address}+${length}`,
    );
    const last = Math.min(address + length, end);
    assert(
      verb === "read" || length === 0 || last === address + length,
      `${verb} past the end: ${address}+${length}`,
    );
    for (let at = address; at < last; at++) {
      if (owners[at] === UNCLAIMED) owners[at] = object + FIRST_OWNER;
      else if (owners[at] !== object + FIRST_OWNER && this.blocks.strict) {
        const state = owners[at] === FREE ? "is not allocated" : `belongs to ${owners[at] - FIRST_OWNER}`;
        assert.fail(`${verb} of ${address}+${length} under object ${object}: byte ${at} ${state}`);
      }
    }
  }

  change(object) {
    assert(this.writable && !this.ended, "a change outside an update");
    this.touched.add(object);
  }

  remember(address, length) {
    const bytes = Buffer.from(this.blocks.bytes.subarray(address, address + length));
    const owners = this.blocks.owners.slice(address, address + length);
    this.undo.push(() => {
      this.blocks.bytes.set(bytes, address);
      this.blocks.owners.set(owners, address);
    });
  }

  async read(object, address, length) {
    assert(!this.narrowed, "read after narrow");
    this.claim(object, address, length, "read");
    const copy = Buffer.alloc(length);
    copy.set(this.blocks.bytes.subarray(address, Math.min(address + length, this.blocks.end)));
    return copy;
  }

  async readData(object, requests) {
    for (const { address, into } of requests) {
      if (address + into.length > this.blocks.end) throw new H5CoordError("CORRUPT", "The file is too short");
      this.claim(object, address, into.length, "read");
      into.set(this.blocks.bytes.subarray(address, address + into.length));
    }
  }

  store(object, address, bytes) {
    this.change(object);
    this.claim(object, address, bytes.length, "write");
    this.remember(address, bytes.length);
    this.blocks.bytes.set(bytes, address);
  }

  write(object, address, bytes) {
    const old = this.blocks.bytes;
    for (let i = 0; i < bytes.length; i++) if (old[address + i] !== bytes[i]) this.written++;
    this.store(object, address, bytes);
  }

  async allocate(size, kind) {
    assert(
      this.writable && Number.isSafeInteger(size) && size > 0 && ["metadata", "raw"].includes(kind),
      `allocate ${size} ${kind}`,
    );
    const address = this.blocks.grow(size);
    this.undo.push(() => this.blocks.owners.fill(FREE, address, address + size));
    return address;
  }

  async put(object, data) {
    if (!(data instanceof Uint8Array)) {
      assert(data.usable && !this.touched.has(data), "a Staged was put twice, or after its use");
      this.touched.add(data);
    }
    const bytes = data instanceof Uint8Array ? data : data.bytes;
    const address = await this.allocate(bytes.length, "raw");
    this.store(object, address, bytes);
    return address;
  }

  async putObject(bytes, origin = 0) {
    const address = await this.allocate(bytes.length, "raw");
    this.store(address - origin, address, bytes);
    return address;
  }

  async putStream(object, size, pieces) {
    const address = await this.allocate(size, "raw");
    let at = address;
    for await (const piece of pieces) {
      this.store(object, at, piece);
      at += piece.length;
    }
    assert.equal(at - address, size, "putStream's pieces do not add up");
    return address;
  }

  redirect(object, address, length, source) {
    this.claim(object, source, length, "read");
    this.store(object, address, this.blocks.bytes.subarray(source, source + length));
  }

  free(object, address, size) {
    this.change(object);
    this.claim(object, address, size, "free");
    this.remember(address, size);
    this.blocks.bytes.fill(GARBAGE, address, address + size);
    this.blocks.owners.fill(FREE, address, address + size);
  }

  create(object) {
    this.change(object);
  }

  touch(object) {
    this.change(object);
  }

  retire(object) {
    this.change(object);
    assert(!this.blocks.retired.has(object), `object ${object} was retired twice`);
    this.blocks.retired.add(object);
    this.undo.push(() => this.blocks.retired.delete(object));
  }

  async liveness(object) {
    return this.blocks.forgetful ? "unknown" : this.blocks.retired.has(object) ? "retired" : "live";
  }

  async narrow() {
    this.narrowed = !this.writable;
  }

  giveWay() {}

  get isFull() {
    return this.written >= this.blocks.maxCommitBytes / 4;
  }

  onCommit(callback) {
    this.callbacks.push(callback);
    this.undo.push(() => this.callbacks.pop());
  }

  async nested(operation) {
    const savepoint = this.undo.length;
    const touchedBefore = this.touched.size;
    try {
      return await operation(this);
    } catch (error) {
      while (this.undo.length > savepoint) this.undo.pop()();
      this.touched = new Set([...this.touched].slice(0, touchedBefore));
      throw error;
    }
  }
}

export class MemoryBlocks {
  env = { clock, threads: false, warn: console.warn, variable: () => undefined };
  retired = new Set();
  seq = 0;
  end = 0;
  bytes = Buffer.alloc(0);
  owners = new Uint32Array(0);
  changedAt = new Map();
  nextCommit = deferred();
  queue = Promise.resolve();
  calls = new Set();
  /** Makes `liveness` answer "unknown". */
  forgetful = false;

  /**
   * Space is never reused. `rerun` runs every update twice and rolls the first attempt back, as a conflict
   * would. `strict: false` lets damaged files be read.
   */
  constructor(
    initial = hdf5Format.initialBytes(),
    { path = "/memory.h5", writable = true, rerun = false, strict = true, maxCommitBytes = 32 << 20 } = {},
  ) {
    Object.assign(this, { path, writable, rerun, strict, maxCommitBytes });
    this.grow(initial.length);
    this.bytes.set(initial);
  }

  grow(size) {
    const address = this.end;
    this.end += size;
    if (this.end > this.bytes.length) {
      const [bytes, owners] = [
        Buffer.alloc(Math.ceil(this.end * 1.5), GARBAGE),
        new Uint32Array(Math.ceil(this.end * 1.5)),
      ];
      bytes.set(this.bytes);
      owners.set(this.owners);
      Object.assign(this, { bytes, owners });
    }
    this.owners.fill(UNCLAIMED, address, this.end);
    return address;
  }

  /** The bytes that are allocated and not freed. */
  get allocatedBytes() {
    let count = 0;
    for (let at = 0; at < this.end; at++) if (this.owners[at] !== FREE) count++;
    return count;
  }

  async attempt(operation, writable, discard) {
    const tx = new MemoryTransaction(this, writable);
    try {
      const result = await tx.nested(async () => {
        const value = await operation(tx);
        if (tx.written > this.maxCommitBytes)
          throw new H5CoordError("LIMIT_EXCEEDED", "The commit is too large");
        if (discard) throw RERUN;
        return value;
      });
      tx.position.seq = tx.touched.size > 0 ? ++this.seq : this.seq;
      for (const object of tx.touched) if (typeof object === "number") this.changedAt.set(object, this.seq);
      for (const callback of tx.callbacks) callback();
      this.nextCommit.resolve();
      this.nextCommit = deferred();
      return result;
    } catch (error) {
      if (error !== RERUN) throw error;
    } finally {
      tx.ended = true;
    }
    return this.attempt(operation, writable, false);
  }

  inTurn(work, options = {}) {
    return waitFor(clock, options, "The operation", () => {
      const result = this.queue.then(work);
      this.queue = result.catch(() => {});
      return result;
    });
  }

  view(operation, options) {
    return this.inTurn(() => this.attempt(operation, false, false), options);
  }

  async update(operation, options) {
    if (!this.writable) throw new H5CoordError("READ_ONLY", "The file is open for reading");
    return this.inTurn(() => this.attempt(operation, true, this.rerun), options);
  }

  async stage(pieces, use) {
    const staged = pieces.map((piece) => ({ bytes: new Uint8Array(piece), usable: true }));
    try {
      return await use(staged);
    } finally {
      for (const piece of staged) piece.usable = false;
    }
  }

  async snapshot() {
    return new MemoryStorage(await this.inTurn(() => Buffer.from(this.bytes.subarray(0, this.end))));
  }

  changed(object, since, options = {}) {
    return waitFor(clock, options, "Waiting for a change", async () => {
      while (!this.closed && (this.changedAt.get(object) ?? 0) <= since.seq) await this.nextCommit.promise;
    });
  }

  async admit(_bytes, call) {
    const running = call();
    this.calls.add(running);
    try {
      return await running;
    } finally {
      this.calls.delete(running);
    }
  }

  async flush() {
    await Promise.allSettled(this.calls);
  }

  async close() {
    await this.flush();
    this.closed = true;
    this.nextCommit.resolve();
    return { flushed: true };
  }

  /** The file as a dump would leave it. */
  async finish() {
    await this.flush();
    const file = Buffer.from(this.bytes.subarray(0, this.end));
    const storage = {
      size: async () => file.length,
      read: async (requests) =>
        requests.map(({ address, into }) =>
          address < file.length ? file.copy(into.fill(0), 0, address) : 0,
        ),
      write: async (requests) => requests.forEach(({ address, bytes }) => file.set(bytes, address)),
    };
    await hdf5Format.end.write(storage, file.length);
    return file;
  }
}
