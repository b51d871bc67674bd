// The requests of the dumper that holds a file's lease.
import type { z } from "zod";
import { fromWireError, H5CoordError } from "../../shared/errors.ts";
import { type DumpCalls, dumpRequests } from "../../shared/protocol/dumps.ts";
import { type Handler, handler, type Reply } from "../core/service.ts";
import { epochEnded } from "./epoch.ts";
import type { OwnedFile } from "./owned-file.ts";

export function dumperHandlers(find: (path: string) => OwnedFile | undefined): Record<string, Handler> {
  const handlers: Record<string, Handler> = {};
  const on = <Type extends keyof DumpCalls>(
    type: Type,
    handle: (
      owned: OwnedFile,
      request: z.output<(typeof dumpRequests)[Type]>,
      reply: Reply<DumpCalls[Type]["reply"]>,
    ) => void,
  ): void => {
    handlers[type] = handler(
      dumpRequests[type],
      "write",
      (peer, request, reply: Reply<DumpCalls[Type]["reply"]>) => {
        const { path } = request as { path: string };
        const owned = find(path);
        if (owned?.lease.peer !== peer) throw epochEnded(path);
        handle(owned, request as z.output<(typeof dumpRequests)[Type]>, reply);
        owned.advance();
      },
    );
  };
  on("loadJournal", (owned, { life: openPeriod }, reply) => owned.loadJournal(openPeriod, reply));
  on("startJournal", (owned, request, reply) => owned.startJournal(request, reply));
  on("dropJournal", (owned, { destroy }, reply) => owned.dropJournal(destroy, reply));
  on("ready", (owned, { inode, creator, mount, scattered }, reply) => {
    // Such a dumper does not keep other programs out of the file as this coordinator relies on.
    if (!mount) {
      throw new H5CoordError(
        "UNSUPPORTED",
        "This h5coord package for Node is older than the coordinator. Upgrade it to the coordinator's release.",
      );
    }
    owned.ready(inode, creator, mount, scattered);
    owned.loaded().file.answerWhenDurable(reply, {});
  });
  on("nextTask", (owned, { view }, reply) => {
    owned.dumperView.report(view);
    owned.lease.ask(reply);
  });
  on("beginDump", (owned, _request, reply) => {
    const { file } = owned.serving();
    const saves = owned.dumps.begin(file, "dump").needsSaves;
    file.answerWhenDurable(reply, { stamp: file.state.dumping?.stamp, saves });
  });
  on("beginWriteBack", (owned, _request, reply) => {
    const { file } = owned.serving();
    const plan = owned.dumps.begin(file, "writeBack");
    const sync = owned.dumps.wantsSyncs;
    if (sync) plan.syncsAfter = file.state.seq;
    file.answerWhenDurable(reply, { saves: plan.needsSaves, end: plan.exposure?.image.end, sync });
  });
  on("dumpRanges", (owned, { from, saves = false }, reply) =>
    reply.ok(owned.dumps.begun().page(from, saves)),
  );
  on("confirmSaves", (owned, _request, reply) => {
    owned.dumps.begun().confirmSaves();
    reply.ok({});
  });
  on("readFrozen", (owned, { ranges }, reply) => {
    const { file } = owned.serving();
    reply.ok({ bytes: file.read(ranges, [file.state.frozen]) });
  });
  on("confirmWriteBack", (owned, { bytes }, reply) => {
    const { file, roster } = owned.serving();
    // A writer who has come meanwhile has synced nothing.
    const isSynced = owned.dumps.begun().syncsAfter === file.state.seq && !roster.hasWriters;
    owned.dumps.confirmWriteBack(file, bytes);
    if (isSynced) file.raiseDurability();
    file.answerWhenDurable(reply, {});
  });
  on("fence", (owned, { beforeDump }, reply) => {
    owned.dumps.blocker = undefined;
    const { file } = owned.loaded();
    if (beforeDump) owned.dumps.begun("dump").assertFetched("writes");
    file.confirmLeadership(() => reply.ok({}));
  });
  on("reach", ({ epoch }, _request, reply) =>
    reply.ok({ cutOffRun: epoch?.roster.isCutOff ? epoch.file.epochId : undefined }),
  );
  on("confirmDump", (owned, { exclusiveMs }, reply) => {
    const { file } = owned.serving();
    owned.dumps.confirmDump(file, exclusiveMs);
    file.answerWhenDurable(reply, {});
  });
  on("dumpFailed", (owned, { error, canWriteBack }, reply) =>
    reply.ok(owned.blocked(fromWireError(error), canWriteBack)),
  );
  on("closingSpace", (owned, _request, reply) => reply.ok(owned.offerClosingSpace()));
  on("holes", (owned, { from }, reply) => reply.ok(owned.holesFrom(from)));
  on("seal", (owned, request, reply) => {
    const sealed = owned.seal(request);
    owned.loaded().file.answerWhenDurable(reply, sealed);
  });
  on("resign", (owned, { error }, reply) => {
    owned.resign(error && fromWireError(error));
    reply.ok({});
  });
  return handlers;
}
