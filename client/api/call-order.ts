// Keeps the calls on one object in order where some run in the engine and others in the client. Each of the two
// keeps the order of its own.
import type { Clock } from "../../shared/environment.ts";
import type { ObjectId } from "../../shared/transactions/transaction.ts";
import { onGiveUp, type WaitOptions } from "../../shared/wait.ts";

export type Executor = "engine" | "client";

interface Queue {
  executor: Executor;
  running: number;
  readonly waiting: Set<{ executor: Executor; start: () => void }>;
}

export class CallOrder {
  private readonly clock: Clock;
  private readonly queues = new Map<ObjectId, Queue>();

  constructor(clock: Clock) {
    this.clock = clock;
  }

  run<T>(object: ObjectId, executor: Executor, call: () => Promise<T>, wait: WaitOptions = {}): Promise<T> {
    let known = this.queues.get(object);
    if (!known) this.queues.set(object, (known = { executor, running: 0, waiting: new Set() }));
    const queue = known;
    if (queue.executor === executor && queue.waiting.size === 0) return this.start(object, queue, call);
    return new Promise((resolve, reject) => {
      const stopWaiting = onGiveUp(this.clock, wait, "The call", (error) => {
        queue.waiting.delete(waiter);
        reject(error);
      });
      const start = (): void => {
        stopWaiting();
        this.start(object, queue, call).then(resolve, reject);
      };
      const waiter = { executor, start };
      queue.waiting.add(waiter);
    });
  }

  private async start<T>(object: ObjectId, queue: Queue, call: () => Promise<T>): Promise<T> {
    queue.running++;
    try {
      return await call();
    } finally {
      if (--queue.running === 0) this.advance(object, queue);
    }
  }

  private advance(object: ObjectId, queue: Queue): void {
    const [first] = queue.waiting;
    if (!first) return void this.queues.delete(object);
    queue.executor = first.executor;
    for (const waiter of queue.waiting) {
      if (waiter.executor !== queue.executor) return;
      queue.waiting.delete(waiter);
      waiter.start();
    }
  }
}
