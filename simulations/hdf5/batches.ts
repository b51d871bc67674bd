// Changes in flight together, of which the finished file must hold a prefix.
import type * as h5 from "h5wasm";
import { hasCode } from "../../shared/errors.ts";
import type { Action } from "../files/workload.ts";
import type { World } from "../world/world.ts";
import type { OpenHdf5File } from "./actions.ts";
import { useLibhdf5 } from "./libhdf5.ts";

const BATCHES = "batches";

interface Sent {
  /** Its members before the one that must fail, if there is one. */
  readonly expected: readonly string[];
  isAcknowledged: boolean;
}

export class Batches {
  private readonly world: World;
  private readonly sent = new Map<string, Sent>();

  constructor(world: World) {
    this.world = world;
  }

  readonly action: Action<OpenHdf5File> = {
    name: "batch",
    weight: 3,
    run: async ({ file, id }) => {
      const { world } = this;
      if (!file.root.createInOrder) return;
      const members = Array.from({ length: world.random.int(2, 10) }, (_, index) => `${index}`);
      const failsAt = world.random.chance(0.4) ? world.random.int(1, members.length - 1) : members.length;
      const batch = { expected: members.slice(0, failsAt), isAcknowledged: false };
      const mustFail = failsAt < members.length;
      this.sent.set(`${id}`, batch);
      await file.root.createInOrder(`${BATCHES}/${id}`, mustFail ? members.with(failsAt, "0") : members).then(
        () => world.check(!mustFail, `Batch ${id} made one name twice`),
        (error: unknown) => (mustFail && hasCode(error, "EXISTS") ? undefined : Promise.reject(error)),
      );
      batch.isAcknowledged = true;
      world.count("batches");
    },
  };

  check(bytes: Buffer): void {
    useLibhdf5(bytes, "r", (file) => {
      const made = file.keys().includes(BATCHES) ? (file.get(BATCHES) as h5.Group).keys() : [];
      for (const [name, { expected, isAcknowledged }] of this.sent) {
        const found = made.includes(name) ? (file.get(`${BATCHES}/${name}`) as h5.Group).keys() : [];
        const prefix = isAcknowledged ? expected : expected.slice(0, found.length);
        const what = `Batch ${name} left [${found.join()}] in place of [${prefix.join()}]`;
        this.world.check(found.join() === prefix.join(), what);
      }
    });
  }
}
