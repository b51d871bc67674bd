// Copies build their objects where no link leads, and link them in at the end. So the long part conflicts with
// no other writer, may take many commits, and shows nothing if it fails.
import assert from "node:assert";
import { H5CoordError, hasCode, messageOf } from "../../errors.ts";
import type { WaitOptions } from "../../wait.ts";
import type { Context } from "../context.ts";
import { showShape } from "../datasets/selection.ts";
import { readRootSigns, type RootSigns } from "../netcdf/numbering.ts";
import type { BoundObject } from "../objects/bound-object.ts";
import { unlink } from "../objects/delete.ts";
import {
  childPath,
  exists,
  joinPath,
  local,
  parentOf,
  parsePath,
  type Path,
  resolve,
} from "../objects/paths.ts";
import { addLink } from "../objects/relink.ts";
import { assertLive } from "../objects/target.ts";
import type { LinkTarget } from "../structures/link-message.ts";
import { findLink, listLinks, removeLink } from "../structures/links.ts";
import { ObjectHeader } from "../structures/object-header.ts";
import type { HeapContext } from "../types/global-heap.ts";
import { withLinked } from "./linked.ts";
import { movedPath } from "./moved-names.ts";
import { NetcdfCopy } from "./netcdf.ts";
import { type CopyStorage, storageAskedFor } from "./new-storage.ts";
import { Copier, type CopyStep } from "./steps.ts";
import { type CopyChoices, type Original, survey } from "./survey.ts";

/** Half of what a commit may carry. */
const COMMIT_BYTES = 16 << 20;
const DISCARDS_PER_COMMIT = 256;

/** How far a copy has come. */
export interface CopyProgress {
  /** The objects copied so far. It goes back when a part is done again. */
  done: number;
  total: number;
  /** The last one's path in the source. */
  path: string;
}

/** Options of `copy`. A time-out applies to each of its commits. */
export interface CopyOptions extends WaitOptions, CopyChoices, CopyStorage {
  /** Called after each object. */
  onProgress?: (progress: CopyProgress) => void;
}

interface CopyPlan {
  copier: Copier;
  steps: CopyStep[];
  /** The first step whose result others can see. */
  visibleFrom: number;
}

type Roots = Record<"source" | "destination", RootSigns>;

type CopyWork<T> = (from: Context, to: Context) => Promise<T>;

export class ObjectCopy {
  private readonly source: BoundObject;
  private readonly group: BoundObject;
  private readonly path: Path;
  private readonly shown: string;
  private readonly options: CopyOptions;
  private readonly warn: (message: string) => void;
  /** The plan, and how many of its steps are committed. */
  private state: { plan?: CopyPlan; next: number } = { next: 0 };
  /** The copy that has an external link to this one's source, and will link this one in. */
  private readonly parent: ObjectCopy | undefined;
  private readonly children: ObjectCopy[] = [];
  /** What stands in for each external link, by the link's path in the source. */
  private readonly replacements = new Map<string, LinkTarget>();
  /** The path of each object's copy, by its file and address, for a copy and all its children. */
  private readonly places: Map<string, string>;

  constructor(
    source: BoundObject,
    group: BoundObject,
    path: Path,
    options: CopyOptions,
    warn: (message: string) => void,
    parent?: ObjectCopy,
  ) {
    this.warn = warn;
    this.parent = parent;
    this.places = parent?.places ?? new Map();
    this.source = source;
    this.group = group;
    this.path = path;
    this.shown = joinPath(group.path, path);
    this.options = options;
  }

  /** What the user should know of a copy that is done. */
  get losses(): string[] {
    const { lostReferences, missingSource } = this.plan.copier;
    const losses: string[] = [];
    if (lostReferences) {
      losses.push(
        `${this.source.path} holds references to objects outside it. In the copy at ${this.shown} they are null.`,
      );
    }
    if (missingSource !== undefined) {
      losses.push(
        `The source ${missingSource} is missing. The copy at ${this.shown} has the fill value for each that is.`,
      );
    }
    const { storage, hasUsedChunks } = this.plan.copier;
    if (storage?.chunks && !hasUsedChunks && !this.parent)
      losses.push(
        `No dataset of the copy at ${this.shown} has the axes for the chunks ${showShape(storage.chunks)}.`,
      );
    return losses;
  }

  /** Gives the copy's address. */
  async run(): Promise<number> {
    await this.commitUpTo(({ steps }) => steps.length);
    return this.plan.copier.copies.get(this.source.address) as number;
  }

  /** Commits all that nobody sees yet. Either `link` or `discard` must follow. */
  build(): Promise<void> {
    return this.commitUpTo(({ visibleFrom }) => visibleFrom);
  }

  /** Makes what `build` has made visible, in the caller's transaction, which may run it again. */
  link(to: Context): Promise<void> {
    const { steps, visibleFrom } = this.plan;
    return this.source.view(async (from) => {
      for (const step of steps.slice(visibleFrom)) await step(from, to);
    });
  }

  private get plan(): CopyPlan {
    assert(this.state.plan);
    return this.state.plan;
  }

  private async commitUpTo(endOf: (plan: CopyPlan) => number): Promise<void> {
    const { options } = this;
    if (!this.parent) await this.refuseEarly();
    // Read beforehand, so that the long commits do not depend on the roots.
    const roots = {
      source: await this.source.view(readRootSigns, options),
      destination: await this.group.view(readRootSigns, options),
    };
    try {
      if (options.materialize || options.expandExternal) await this.copyLinked();
      for (let budget = COMMIT_BYTES; !this.state.plan || this.state.next < endOf(this.state.plan);) {
        budget = await this.commitSome(budget, roots);
      }
    } catch (error) {
      if (!hasCode(error, "OUTCOME_UNKNOWN")) await this.discard();
      throw error;
    }
  }

  /** Copies what external links lead to. A link to something that has a copy already becomes a soft link to that. */
  private async copyLinked(): Promise<void> {
    const { source, group, places, options } = this;
    const keyOf = ({ file, address }: BoundObject): string => `${address} ${file.path}`;
    const placeOf = (path: string): string => movedPath(path, source.path, this.shown) as string;
    const originals = [
      ...(await source.view((ctx) => survey(source, ctx, false, options), options)).values(),
    ];
    for (const { binding } of originals)
      if (!places.has(keyOf(binding))) places.set(keyOf(binding), placeOf(binding.path));
    for (const { binding, links } of originals) {
      for (const { name, target } of links) {
        if (target.kind !== "external") continue;
        const path = childPath(binding.path, name);
        const link = { file: target.file, path: parsePath(target.path) };
        const replacement = await withLinked(source.file, link, async (object): Promise<LinkTarget> => {
          const place = places.get(keyOf(object));
          if (place !== undefined) return { kind: "soft", path: place };
          const child = new ObjectCopy(
            object,
            group,
            parsePath(placeOf(path)),
            { ...options, onProgress: undefined },
            this.warn,
            this,
          );
          const address = await child.run();
          this.children.push(child);
          child.losses.forEach(this.warn);
          return { kind: "hard", address };
        });
        if (replacement) this.replacements.set(path, replacement);
        else
          this.warn(
            `The external link ${path} leads nowhere, so it stays a link in the copy at ${this.shown}.`,
          );
      }
    }
  }

  /** Whether the source's members go into a group that exists. */
  private get merges(): boolean {
    return this.path.names.length === 0;
  }

  /** Names are checked again when they are linked. This only spares the work. */
  private async refuseEarly(): Promise<void> {
    const members = async (ctx: Context, address: number): Promise<string[]> =>
      (await listLinks(await ObjectHeader.load(ctx, address))).map(({ name }) => name);
    const isGroup = async (ctx: Context, address: number): Promise<boolean> =>
      (await ObjectHeader.load(ctx, address)).kind === "group";
    if (this.merges && !(await this.source.view(isGroup, this.options))) throw exists(this.shown);
    const names = this.merges ? await this.source.view(members, this.options) : this.path.names.slice(-1);
    await this.group.view(async (ctx, address) => {
      const holder = parentOf(this.path);
      const parent = local(await resolve(ctx, address, holder), this.shown);
      for (const name of names) {
        if (parent?.kind === "group" && (await findLink(parent, name))) {
          throw exists(childPath(joinPath(this.group.path, holder), name));
        }
      }
    }, this.options);
  }

  private async makePlan(from: Context, roots: Roots): Promise<CopyPlan> {
    const { source, group, merges } = this;
    const originals = await survey(source, from, source.file.path !== group.file.path, this.options);
    const copier = new Copier({
      from: source.file,
      to: group.file,
      sourcePath: source.path,
      destinationPath: this.shown,
      pathOf: (address) =>
        originals.get(address)?.isUnlinked === false ? originals.get(address)?.binding.path : undefined,
    });
    copier.materializes = this.options.materialize === true;
    copier.storage = storageAskedFor(this.options);
    copier.copiesAttributes = !this.options.withoutAttrs;
    const [top, ...rest] = originals.values();
    if (merges)
      copier.copies.set(source.address, this.path.absolute ? group.file.geometry.root : group.address);
    // netCDF does not follow external links, so what they lead to is no part of its numbering.
    const netcdf =
      this.parent || this.options.withoutAttrs
        ? undefined
        : await NetcdfCopy.plan(from, {
            source,
            sourceRoot: roots.source,
            originals,
            copier,
            destination: group,
            holder: parentOf(this.path),
            merges,
          });
    copier.tracksOrder = roots.destination.tracksOrder || netcdf?.isNetcdf === true;
    const made = merges ? rest : [top, ...rest];
    const linksOf = (object: Original): CopyStep[] =>
      object.links.map((link) =>
        copier.link(object, link, this.replacements.get(childPath(object.binding.path, link.name))),
      );
    const filled =
      (object: Original, i: number): CopyStep =>
      async (source, destination) => {
        const bytes = await copier.fill(object)(source, destination);
        this.options.onProgress?.({ done: i + 1, total: made.length, path: object.binding.path });
        return bytes;
      };
    const linkTop: CopyStep = async (_, to) => {
      await addLink(group, to, this.path, () =>
        copier.retargetLink({ kind: "hard", address: source.address }),
      );
      return 0;
    };
    const linkExpanded =
      ({ binding }: Original): CopyStep =>
      async (_, to) => {
        const address = copier.copies.get(binding.address) as number;
        await addLink(group, to, parsePath(`/~obj_pointed_by_${address}`), async () => ({
          kind: "hard",
          address,
        }));
        return 0;
      };
    const hidden = [
      ...made
        .toSorted((a, b) => Number(b.kind === "datatype") - Number(a.kind === "datatype"))
        .map((object) => copier.create(object, object.linkCount + Number(object === top))),
      ...made.map(filled),
      ...made.flatMap(linksOf),
    ];
    const dimensions = netcdf ? [netcdf.step] : [];
    const visible = merges
      ? [copier.fill(top, this.shown), ...dimensions, ...linksOf(top)]
      : [...dimensions, linkTop];
    visible.push(...rest.filter(({ isExpanded }) => isExpanded).map(linkExpanded));
    return { copier, steps: this.parent ? hidden : hidden.concat(visible), visibleFrom: hidden.length };
  }

  /** Commits the next steps, up to about `budget` bytes, and gives the budget for the next commit. */
  private async commitSome(budget: number, roots: Roots): Promise<number> {
    const { source, group, state } = this;
    const { signal, timeoutMs } = this.options;
    let count = 0;
    const work: CopyWork<ObjectCopy["state"]> = async (from, to) => {
      const plan = state.plan ?? (await this.makePlan(from, roots));
      const end = !state.plan || state.next < plan.visibleFrom ? plan.visibleFrom : plan.steps.length;
      let next = state.next;
      for (let bytes = 0; next < end && bytes < budget; count = next - state.next) {
        if (signal?.aborted)
          throw new H5CoordError("ABORTED", "The copy was aborted", { cause: signal.reason });
        bytes += await plan.steps[next++](from, to);
      }
      return { plan, next };
    };
    const step = async (to: HeapContext): Promise<ObjectCopy["state"]> => {
      if (source.file !== group.file) return source.view((from) => work(from, to));
      await assertLive(to, source);
      return work(to, to);
    };
    try {
      // Only the last steps need the group, and a commit that has read it would wait for its writers.
      const onto = state.plan && state.next >= state.plan.visibleFrom ? group : group.root();
      this.state = await onto.update(step, { signal, timeoutMs });
      return budget;
    } catch (error) {
      if (!hasCode(error, "LIMIT_EXCEEDED") || count <= 1 || budget <= 1) throw error;
      return Math.floor(budget / 4) || 1;
    }
  }

  /** Frees what a failed copy made, unless some of it can be seen. */
  async discard(): Promise<void> {
    const { plan, next } = this.state;
    if (plan && next > plan.visibleFrom) return;
    for (const child of this.children) await child.discard();
    if (plan === undefined) return;
    const made = [...plan.copier.copies].slice(Number(this.merges)).slice(0, next).reverse();
    const discardOne = async (ctx: Context, address: number): Promise<void> => {
      const header = await ObjectHeader.load(ctx, address);
      for (const { key } of header.kind === "group" ? await listLinks(header) : [])
        await removeLink(header, key);
      await header.setLinkCount(1);
      await unlink(ctx, address);
    };
    try {
      for (let first = 0; first < made.length; first += DISCARDS_PER_COMMIT) {
        await this.group.root().update(async (ctx) => {
          for (const [, address] of made.slice(first, first + DISCARDS_PER_COMMIT))
            await discardOne(ctx, address);
        });
      }
    } catch (error) {
      this.group.file.env.warn(
        `The space of the failed copy to ${this.shown} was not given back: ${messageOf(error)}`,
      );
    }
  }
}

/** A source in another open file must be in a snapshot or a transaction, whose views never run twice. */
export async function copyObject(
  source: BoundObject,
  group: BoundObject,
  path: Path,
  options: CopyOptions = {},
): Promise<void> {
  const warn = (message: string): void => group.file.env.warn(message);
  const copy = new ObjectCopy(source, group, path, options, warn);
  await copy.run();
  copy.losses.forEach(warn);
}
