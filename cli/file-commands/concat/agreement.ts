// Checks that a source's numbers mean what the model's do, and finds out how its rows must be converted.
import { posix } from "node:path";
import { type ErrorCode, H5CoordError } from "../../../shared/errors.ts";
import { sameNumbers, showShape } from "../../../shared/hdf5/datasets/selection.ts";
import type { StoredDataset } from "../../../shared/hdf5/datasets/stored-dataset.ts";
import {
  type Datatype,
  holdsAddresses,
  isMachineNumber,
  usesHeap,
} from "../../../shared/hdf5/types/datatype.ts";
import type { Conversion } from "../../../shared/hdf5/virtual/convert.ts";
import { ignore } from "../../../shared/wait.ts";
import { showType, typeForBoth } from "./element-types.ts";
import { isChosen } from "./layout.ts";
import { claimsFrequency, describesRows, isTextWidth } from "./libraries.ts";
import { type DatasetTraits, type Member, MemberReader, type Model, type ReadFile } from "./model.ts";
import type { Places } from "./places.ts";
import { calendarName, parseTimeUnits, shareCalendar, timeConversion } from "./times.ts";
import type { TreeDataset } from "./tree.ts";

/** These say what the numbers mean, also on a group. Attributes of unknown meaning may differ only on groups. */
const MEANINGS =
  /^(units?|calendar|scale_factor|add_offset|_fillvalue|missing_value|_unsigned|valid_(min|max|range))$/i;
/** These say how a file came about. */
const REMARKS = new Set(["history", "comment", "date_created", "date_modified", "_ChunkSizes"]);
/** These sum up a source's own values, and are untrue of more. */
export const SUMMARIES = ["actual_range", "NROWS"];
/** With one of these, stored times are more than a count of units, or have limits that new counts would pass. */
const TIME_OBSTACLES = [
  "scale_factor",
  "add_offset",
  "_Unsigned",
  "valid_min",
  "valid_max",
  "valid_range",
  "month_lengths",
];
const SHOWN_LENGTH = 120;

/** A source's share of one dataset that grows. */
export interface Part {
  readonly dataset: StoredDataset;
  /** As it would be in the destination's file. */
  readonly datatype: Datatype;
  /** More than the dataset's own where a netCDF variable ends before its dimension does. */
  readonly shape: readonly number[];
  /** What the destination grows by. */
  readonly rows: number;
  /** For elements that have the model's type already. */
  readonly convertTimes?: Conversion;
  /** The attributes that its rows make untrue. */
  readonly outdates: readonly string[];
  places?: Places;
}

export interface Contribution {
  readonly file: ReadFile;
  /** In the order of the model's growing members. Absent for a dataset that adds nothing. */
  readonly parts: readonly (Part | undefined)[];
  /** The attributes that differ and may, each as `path@name`. */
  readonly differences: readonly string[];
}

function shown(text: string | undefined): string {
  if (text === undefined) return "none";
  return text.length > SHOWN_LENGTH ? `${text.slice(0, SHOWN_LENGTH)}...` : text;
}

/** An empty dataset of the first source keeps its storage only if the first rows fit it. */
function replaceEmpty(ours: DatasetTraits, theirs: DatasetTraits, dataset: StoredDataset): void {
  ours.isEmpty = false;
  const fits =
    sameNumbers(ours.shape.slice(1), theirs.shape.slice(1)) && typeForBoth(ours.datatype, theirs.datatype);
  if (fits || ours.dimensions.flat().length > 0) return;
  // Such a fill value cannot be read once its file is closed.
  if (dataset.fill.value && holdsAddresses(dataset.datatype)) return;
  ({ datatype: ours.datatype, shape: ours.shape, fill: ours.fill } = theirs);
  ours.dimensions = theirs.shape.map(() => []);
  ours.template = dataset;
  ours.isWidened = true;
}

/** Whole numbers of a new destination's unit of time cannot hold a source's times, so the work starts again. */
export class NeedsFinerUnits extends Error {
  readonly coarse: string;
  readonly fine: string;

  constructor(coarse: string, fine: string) {
    super(`${coarse} must become ${fine}`);
    this.coarse = coarse;
    this.fine = fine;
  }
}

class Comparison {
  readonly differences: string[] = [];
  private readonly model: Model;
  private readonly file: ReadFile;
  private readonly reader: MemberReader;

  constructor(model: Model, file: ReadFile) {
    this.model = model;
    this.file = file;
    this.reader = new MemberReader(file, model.layout, model.ignored);
  }

  async compare(ours: Member): Promise<Part | undefined> {
    const { model, file } = this;
    const { path, treatment, traits } = ours;
    const theirs = await this.reader.read(path);
    if (!theirs)
      throw this.refusal(
        "NOT_FOUND",
        `${path} is missing, and ${model.name} has it. Give --exclude ${path}, or leave the file out.`,
      );
    if (theirs.kind !== ours.kind) {
      const advice =
        file.tree.links.get(path)?.kind === "external"
          ? ', or copy its values in with "h5coord cp --materialize"'
          : "";
      throw this.refusal(
        "WRONG_KIND",
        `${path} is ${theirs.kind}, and in ${model.name} ${ours.kind}. Give --exclude ${path}${advice}.`,
      );
    }
    const dataset = file.tree.objects.get(path)?.dataset;
    if (!traits || !theirs.traits || !dataset) {
      this.compareAttributes(ours, theirs, []);
      return undefined;
    }
    // A task that found nothing often stores an empty list, whose type and shape say nothing.
    if (theirs.traits.isEmpty) return undefined;
    if (traits.isEmpty && !model.isSettled) replaceEmpty(traits, theirs.traits, dataset);
    this.compareShapes(ours, traits, theirs.traits);
    const { datatype, shape } = theirs.traits;
    const rows = typeof treatment === "number" ? shape[treatment] : 1;
    if (traits.isBare) return { dataset, datatype, shape, rows, outdates: [] };
    this.compareTypes(ours, traits, datatype);
    const times = treatment === "once" ? undefined : this.compareTimes(ours, traits, theirs.traits);
    this.compareAttributes(ours, theirs, times ? ["units", "calendar"] : []);
    if (treatment === "once") {
      await this.compareValues(ours, dataset, traits);
      return undefined;
    }
    if (theirs.traits.fill !== traits.fill)
      throw this.unlike(path, "the fill value", theirs.traits.fill, traits.fill);
    if (!sameNumbers(shape, dataset.shape) && !dataset.fill.value && !usesHeap(datatype))
      throw this.refusal(
        "SHAPE_MISMATCH",
        `${path} is shorter than its dimensions, and has no fill value. Leave the file out.`,
      );
    const convertTimes = times?.conversion;
    const outdates = SUMMARIES.filter(
      (name) => name === "NROWS" || convertTimes || ours.attributes.get(name) !== theirs.attributes.get(name),
    );
    if (claimsFrequency(ours.attributes)) outdates.push("freq");
    return { dataset, datatype, shape, rows, convertTimes, outdates };
  }

  refusal(code: ErrorCode, message: string): H5CoordError {
    return new H5CoordError(code, `${this.file.name}: ${message}`);
  }

  private unlike(
    path: string,
    trait: string,
    theirs: string | undefined,
    ours: string | undefined,
    {
      code = "TYPE_MISMATCH",
      advice = `Make them agree, or give --exclude ${path}.`,
    }: { code?: ErrorCode; advice?: string } = {},
  ): H5CoordError {
    return this.refusal(
      code,
      `${trait} of ${path} is ${shown(theirs)}, and in ${this.model.name} it is ${shown(ours)}. ${advice}`,
    );
  }

  private compareShapes({ path, treatment }: Member, ours: DatasetTraits, theirs: DatasetTraits): void {
    const code = "SHAPE_MISMATCH";
    const [mine, other] = [ours, theirs].map(
      ({ dimensions }) => `(${dimensions.map((paths) => paths.join(" ")).join(", ")})`,
    );
    const fixed = ({ shape }: DatasetTraits): number[] =>
      shape.map((length, axis) => (axis === treatment ? 0 : length));
    if (!sameNumbers(fixed(ours), fixed(theirs)))
      throw this.unlike(path, "the shape", showShape(theirs.shape), showShape(ours.shape), { code });
    if (mine !== other) throw this.unlike(path, "the list of dimensions", other, mine, { code });
    if (ours.labels !== theirs.labels)
      throw this.unlike(path, "the list of axis labels", theirs.labels, ours.labels, { code });
  }

  private compareTypes({ path, treatment }: Member, ours: DatasetTraits, theirs: Datatype): void {
    const both = typeForBoth(ours.datatype, theirs);
    if (!both) throw this.unlike(path, "the dtype", showType(theirs), showType(ours.datatype));
    if (both === ours.datatype || treatment === "once") return;
    if (this.model.isSettled) {
      const advice = "Join all the sources into a new file, which gets strings that are long enough.";
      throw this.unlike(path, "the dtype", showType(theirs), showType(ours.datatype), { advice });
    }
    ours.datatype = both;
    ours.isWidened = true;
  }

  /** Undefined unless both are times that can be counted from one origin. */
  private compareTimes(
    member: Member,
    ours: DatasetTraits,
    theirs: DatasetTraits,
  ): { conversion?: Conversion } | undefined {
    const { path, attributes } = member;
    const { ignored } = this.model;
    if (ours.units === theirs.units && calendarName(ours.calendar) === calendarName(theirs.calendar))
      return {};
    const calendar = ignored.has("calendar") ? ours.calendar : theirs.calendar;
    const [from, to] = [parseTimeUnits(theirs.units, calendar), parseTimeUnits(ours.units, ours.calendar)];
    if (!from || !to || ignored.has("units")) return undefined;
    if (!shareCalendar(from, to)) throw this.unlike(path, "the calendar", from.calendar, to.calendar);
    if (from.step === to.step && from.origin === to.origin) return {};
    const type = ours.datatype;
    const isNumber = (type.class === "integer" || type.class === "float") && isMachineNumber(type);
    if (!isNumber || TIME_OBSTACLES.some((obstacle) => attributes.has(obstacle))) {
      const advice =
        "Times that are packed, have a valid range or are no plain numbers are not converted. Make them agree.";
      throw this.unlike(path, 'the attribute "units"', theirs.units, ours.units, { advice });
    }
    const marks = [attributes.get("_FillValue"), attributes.get("missing_value"), ours.fill];
    const missing = new Set(marks.flatMap((text) => text?.match(/[^[\], ]+/g) ?? []));
    const units = ours.units as string;
    const fault = (value: number | bigint, finerUnit?: string): Error => {
      if (finerUnit && !this.model.isSettled)
        return new NeedsFinerUnits(units, units.replace(/\w+/, finerUnit));
      const advice = finerUnit
        ? `Join all the sources into a new file, which counts ${finerUnit}.`
        : "Store the times of all sources as float64, or in the same units.";
      return new H5CoordError(
        "VALUE_OUT_OF_RANGE",
        `${path} has the time ${value} ${theirs.units}, which ${showType(type)} cannot hold exactly in ${units}. ${advice}`,
      );
    };
    return { conversion: timeConversion(type, from, to, missing, fault) };
  }

  /** `converted` are attributes that may differ if they are text, since that has been seen to. */
  private compareAttributes(ours: Member, theirs: Member, converted: readonly string[]): void {
    const { path } = ours;
    for (const name of new Set([...ours.attributes.keys(), ...theirs.attributes.keys()])) {
      const [mine, other] = [ours.attributes.get(name), theirs.attributes.get(name)];
      const isText = [mine, other].every((text) => text?.startsWith('"') ?? true);
      if (mine === other || SUMMARIES.includes(name) || (isText && converted.includes(name))) continue;
      const trait = `the attribute "${name}"`;
      if (name === "units" && ours.treatment === "once" && ours.traits?.units?.includes(" since "))
        throw this.unlike(path, trait, other, mine, { advice: this.adviceOnce(path) });
      if (MEANINGS.test(name)) throw this.unlike(path, trait, other, mine);
      if (REMARKS.has(name) || (isTextWidth(name, mine) && isTextWidth(name, other))) continue;
      if (name === "freq" && claimsFrequency(theirs.attributes)) continue;
      if (ours.traits) {
        const advice = `If that does not change what the values mean, give --ignore-attribute ${name}.`;
        throw this.unlike(path, trait, other, mine, { advice });
      }
      this.differences.push(`${path}@${name}`);
    }
  }

  private async compareValues(
    { path }: Member,
    dataset: StoredDataset,
    { datatype }: DatasetTraits,
  ): Promise<void> {
    if ((await this.reader.digest(path, dataset, datatype)) === this.model.digests.get(path)) return;
    const { tree } = this.file;
    const advice = (await describesRows(tree, tree.objects.get(path) as TreeDataset).catch(ignore))
      ? "It has the columns or the categories of rows, so those do not line up. Make them agree."
      : this.adviceOnce(path);
    throw this.refusal(
      "TYPE_MISMATCH",
      `${path} has other values than in ${this.model.name}, and is not joined. ${advice}`,
    );
  }

  private adviceOnce(path: string): string {
    return this.file.tree.objects.get(path)?.role?.isScale
      ? `It is a coordinate, so the rest does not line up. To join along it, give --dimension ${posix.basename(path)}.`
      : `Give --per-source ${path} to keep each file's, or --exclude ${path}.`;
  }
}

/** Datasets must be as long as their scales, or the rows of later sources would not line up. */
function assertEven({ growing }: Model, parts: readonly (Part | undefined)[], comparison: Comparison): void {
  const rowsAt = new Map(growing.map(({ path }, index) => [path, parts[index]?.rows ?? 0]));
  for (const { path, treatment, traits } of growing) {
    for (const scale of treatment === "stack" ? [] : traits.dimensions[treatment]) {
      if (rowsAt.get(path) === rowsAt.get(scale)) continue;
      throw comparison.refusal(
        "SHAPE_MISMATCH",
        `${path} has the length ${rowsAt.get(path)}, and its scale ${scale} has ${rowsAt.get(scale)}. Leave the file out.`,
      );
    }
  }
}

/** Fails unless the source agrees with the model. */
export async function compareSource(model: Model, file: ReadFile): Promise<Contribution> {
  const { layout } = model;
  const comparison = new Comparison(model, file);
  const parts: (Part | undefined)[] = [];
  for (const member of model.members) {
    const part = await comparison.compare(member);
    if (member.treatment !== "once") parts.push(part);
  }
  for (const path of [...file.tree.objects.keys(), ...file.tree.links.keys()]) {
    if (path in layout.members || !isChosen(path, layout.choices)) continue;
    throw comparison.refusal(
      "EXISTS",
      `${path} is not in ${model.name}. Give --exclude ${path}, or leave the file out.`,
    );
  }
  assertEven(model, parts, comparison);
  return { file, parts, differences: comparison.differences };
}

/** As `compareSource`, for the root's attributes alone. Gives those that differ and may. */
export async function compareRoot(model: Model, file: ReadFile): Promise<string[]> {
  const comparison = new Comparison(model, file);
  await comparison.compare(model.members.find(({ path }) => path === "/") as Member);
  return comparison.differences;
}
