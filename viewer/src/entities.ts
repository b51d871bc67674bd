// H5Web's entities, as live views of the descriptions. H5Web keeps some in its state, so each must stay the same object.
import { type Attribute, type DType, type Entity, parseShape, type Shape } from "@h5web/app";
import type {
  AttributeDescription,
  Description,
  FileState,
  Member,
  ValueType,
} from "../../cli/view/messages.ts";
import type { Descriptions } from "./descriptions.ts";
import { rememberSource } from "./h5web/slicing.ts";
import { namesIn, plottedRows } from "./nexus.ts";

type Kind = Description["kind"];
type Described<K extends Kind> = Extract<Description, { kind: K }>;

const MAX_KEPT = 100_000;

function childPath(parent: string, name: string): string {
  return parent === "/" ? `/${name}` : `${parent}/${name}`;
}

function dtypeOf(type: ValueType): DType {
  if (type.class === "Compound")
    return { ...type, fields: new Map(type.fields.map(([name, field]) => [name, dtypeOf(field)])) } as DType;
  return ("base" in type ? { ...type, base: dtypeOf(type.base) } : type) as DType;
}

function attributeOf({ name, type, shape }: AttributeDescription): Attribute {
  // H5Web would go back to the default slice whenever a dataset grows. It passes over one without a shape.
  return { name, type: dtypeOf(type), shape: parseShape(name === "default_slice" ? null : shape) };
}

/** Gives the same result while its argument has the same JSON, so that H5Web does not work it out again. */
function steady<Input, Output>(make: (input: Input) => Output): (input: Input) => Output {
  let last: { text: string; output: Output } | undefined;
  return (input) => {
    const text = JSON.stringify(input);
    if (last?.text !== text) last = { text, output: make(input) };
    return last.output;
  };
}

export class Entities {
  private readonly descriptions: Descriptions;
  private readonly state: () => FileState;
  private readonly made = new Map<string, Entity>();

  constructor(descriptions: Descriptions, state: () => FileState) {
    this.descriptions = descriptions;
    this.state = state;
  }

  get(path: string): Entity {
    const description = this.descriptions.get(path);
    if (description.kind !== "unresolved") return this.entity(path, description.kind);
    const link = path === "/" ? undefined : this.linkTo(path);
    const target = link?.file === undefined ? link?.path : `${link.path} in ${link.file}`;
    throw new Error(
      link ? `This link to ${target} cannot be followed. ${description.problem}` : description.problem,
    );
  }

  attributeValues(path: string): Record<string, unknown> {
    const description = this.descriptions.get(path);
    const attributes = description.kind === "unresolved" ? [] : description.attributes;
    return Object.fromEntries(attributes.map(({ name, value }) => [name, value]));
  }

  private described<K extends Kind>(path: string, kind: K): Described<K> {
    const description = this.descriptions.get(path);
    if (description.kind === kind) return description as Described<K>;
    throw new Error(
      description.kind === "unresolved" ? description.problem : `${path} is a ${description.kind} now.`,
    );
  }

  /** As a member of `parent`, a dataset has the shape that the group's plot takes. */
  private entity(path: string, kind: Kind, parent?: string): Entity {
    const key = JSON.stringify([path, kind, parent]);
    if (!this.made.has(key)) {
      if (this.made.size >= MAX_KEPT) this.made.clear();
      this.made.set(key, this.make(path, kind, parent));
    }
    return this.made.get(key)!;
  }

  private make(path: string, kind: Kind, parent?: string): Entity {
    const name = path === "/" ? path : path.slice(path.lastIndexOf("/") + 1);
    if (kind === "unresolved") return { name, path, kind, attributes: [] } as Entity;
    const getters: Record<string, () => unknown> = {
      attributes: () => this.described(path, kind).attributes.map(attributeOf),
      link: () => this.linkTo(path),
    };
    const type = steady(dtypeOf);
    if (kind === "group") getters.children = () => this.children(path);
    else getters.type = () => type(this.described(path, kind).type);
    if (kind === "dataset") {
      const shape = steady((dims: number[] | null) => parseShape(dims && [...dims]));
      getters.shape = () => this.shapeOf(path, name, shape, parent);
      getters.chunks = () => this.described(path, kind).chunks;
      getters.filters = () => {
        const { filters } = this.described(path, kind);
        return filters.length > 0 ? filters : undefined;
      };
    }
    const entity = { name, path, kind } as Entity;
    for (const [property, get] of Object.entries(getters))
      Object.defineProperty(entity, property, { get, enumerable: true });
    return entity;
  }

  private linkTo(path: string): Member["link"] {
    const cut = path.lastIndexOf("/");
    const [parent, name] = [path.slice(0, cut) || "/", path.slice(cut + 1)];
    return this.described(parent, "group").members.find((member) => member.name === name)?.link;
  }

  private children(path: string): Entity[] {
    const { members, omitted } = this.described(path, "group");
    const paths = members.map(({ name }) => childPath(path, name));
    const children = this.descriptions.list(paths).map(({ kind }, i) => this.entity(paths[i], kind, path));
    if (omitted === 0) return children;
    const gap = childPath(path, `… ${omitted.toLocaleString("en")} more, which the search finds`);
    return children.toSpliced(children.length / 2, 0, this.entity(gap, "unresolved"));
  }

  private shapeOf(
    path: string,
    name: string,
    steadyShape: (dims: number[] | null) => Shape,
    parent?: string,
  ): Shape {
    const { shape: stored, maxShape } = this.described(path, "dataset");
    const { isOpenForWriting } = this.state();
    const group = parent === undefined ? undefined : this.described(parent, "group");
    const sibling = (other: string): Description => this.descriptions.get(childPath(parent!, other));
    const rows = group && plottedRows(group, name, sibling, isOpenForWriting);
    const shape = steadyShape(stored?.length && rows !== undefined ? stored.with(0, rows) : stored);
    if (stored && "dims" in shape) {
      const grows = maxShape.map((most, axis) => most !== stored[axis]);
      rememberSource(shape.dims, {
        path,
        grows,
        isOpenForWriting,
        defaultSlice: group ? namesIn(group, "default_slice") : [],
      });
    }
    return shape;
  }
}
