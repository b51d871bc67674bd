// When a term is taken from its owner, and how an owner shows that it runs. None of this bears on safety, which is
// the term's own business: a wrong decision costs a take-over, and no commit.
import { type Cancel, sleep } from "../environment.ts";
import { hasCode } from "../errors.ts";
import { hostOf, isSameHost } from "../hosts.ts";
import { StaleFile } from "../stale-file.ts";
import { ignore } from "../wait.ts";
import type { HeldLease } from "./held-lease.ts";
import type { OwnerRecord } from "./owner-record.ts";
import { Term } from "./term.ts";

/** How often an owner reads the fence by itself. */
const WATCH_MS = 250;
/** An owner that leaves a question unanswered for so long is stopped, or its host is gone. */
const STILL_MS = 5000;
const LOOK_MS = 50;

/** Whether the owner of that term has gone, stands still, or is cut off from the client that we open the file for. */
async function isAbandoned({ env, adoption }: HeldLease, { fence }: Term, latest: number): Promise<boolean> {
  const before = await fence.read(latest);
  if (before.isOver) return true;
  await fence.ask(env.random.hex(8));
  // Counted in looks, so that a pause of our own is not taken for the owner's.
  for (let waitedMs = 0; waitedMs < STILL_MS; waitedMs += LOOK_MS) {
    await sleep(env.clock, LOOK_MS);
    const { isOver, answer } = await fence.read(latest);
    if (isOver || fence.isVacant()) return true;
    // An answer to another's question will do.
    if (answer.term === latest && answer.question !== before.answer.question)
      return answer.cutOffEpoch === adoption.intent?.lostRun;
  }
  return true;
}

/** A local disk may be exported, and another host can lose its locks there and still write. */
async function wasOnThisMachine({ env, folder }: HeldLease, { host }: OwnerRecord): Promise<boolean> {
  const here = hostOf(env.processes.self);
  if (host && isSameHost(host, here)) return true;
  const isContainerOrEarlierBoot = !host || host.boot === here.boot || host.name === here.name;
  return isContainerOrEarlierBoot && (await env.disk.fileSystem(folder.path)).local;
}

async function contend(lease: HeldLease, term: Term, record: OwnerRecord): Promise<boolean> {
  const { folder } = lease;
  const latest = await term.latest();
  if (!folder.held && latest === undefined) return false;
  const isContested = !term.fence.isVacant();
  if (isContested && !(await isAbandoned(lease, term, latest ?? (await term.fence.firstUnmarked()))))
    return false;
  term.isAlone = term.fence.isVacant();
  // Whoever has the folder's lock is then about to begin a term, or is of the first release, which knows none.
  if (term.isAlone && !folder.held) return false;
  if (await wasOnThisMachine(lease, record))
    term.keepsJournal = term.isAlone && !(await term.fence.hasMoved());
  else await term.fence.setMoved();
  return term.succeed(latest, folder.held);
}

/** Gives whether the folder now has a term of ours, in the record's open period. */
export async function takeTerm(lease: HeldLease, record: OwnerRecord): Promise<boolean> {
  const { env, folder } = lease;
  await folder.leaveTerm();
  let term: Term | undefined;
  try {
    term = await Term.prepare(env.disk, folder.path, record.life, folder.held ? "create" : "write");
    if (await contend(lease, term, record)) folder.term = term;
  } catch (error) {
    // Its owner has finished the file meanwhile.
    if (folder.held || !(hasCode(error, "NOT_FOUND") || error instanceof StaleFile)) throw error;
  } finally {
    if (!folder.term) await term?.close();
  }
  return folder.term !== undefined;
}

/** Answers questions, and notices a successor where no client makes us read the fence. */
export function watchTerm({ env, folder, call, path }: HeldLease, onDeposed: () => void): Cancel {
  let isWatching = true;
  const look = async (): Promise<void> => {
    const { term } = folder;
    if (!term) return;
    const { isOver, question, answer } = await term.fence.read(term.number);
    if (!isWatching || term !== folder.term) return;
    if (isOver) return onDeposed();
    if (question === answer.question) return;
    const { cutOffRun = "" } = await call("reach", { path });
    await term.fence.answer({ question, term: term.number, cutOffEpoch: cutOffRun });
  };
  const schedule = (): void => {
    // A disk that fails is reported by the journal.
    if (isWatching) cancel = env.clock.after(WATCH_MS, () => void look().catch(ignore).then(schedule), true);
  };
  let cancel: Cancel = ignore;
  schedule();
  return () => {
    isWatching = false;
    cancel();
  };
}
