// Gives H5Web the file, and keeps what it shows up to date.
import type { DataContextValue, Entity, ValuesStoreParams } from "@h5web/app";
import {
  type DatasetDescription,
  excessOf,
  type FileState,
  isNumeric,
  lengthsOf,
  type ValuesRequest,
} from "../../cli/view/messages.ts";
import { tableCsv, withLabelsAsText } from "./csv.ts";
import { Descriptions } from "./descriptions.ts";
import { Entities } from "./entities.ts";
import { ask, fetchValues } from "./requests.ts";
import { Values } from "./values.ts";

/** H5Web's selections have an index or a colon for each axis. The lengths are those that it is about to draw. */
function requestFor({ dataset, selection }: ValuesStoreParams): [key: string, wanted: ValuesRequest] {
  const indices = selection?.split(",") ?? [];
  const part = dataset.shape.dims.map((first, axis) =>
    (indices[axis] ?? ":") === ":" ? { first } : Number(indices[axis]),
  );
  const wanted = { path: dataset.path, part };
  const type = JSON.stringify(dataset.type, (_, each: unknown) => (each instanceof Map ? [...each] : each));
  return [JSON.stringify(wanted) + type, wanted];
}

export class LiveFile {
  state: FileState;
  private readonly descriptions = new Descriptions(() => this.state);
  private readonly entities = new Entities(this.descriptions, () => this.state);
  private readonly values = new Values(() => this.state);
  /** A click on the selected object empties the store and draws nothing, so the next refresh has to. */
  private hasForgotten = false;

  constructor(state: FileState) {
    this.state = state;
  }

  /** H5Web's stores never read anything twice, and cannot tell what is on the screen. So their methods are replaced. */
  takeOver({ entitiesStore, attrValuesStore, valuesStore }: DataContextValue): void {
    const { entities, values } = this;
    Object.assign(entitiesStore, { get: (path: string) => entities.get(path) });
    Object.assign(attrValuesStore, { get: ({ path }: Entity) => entities.attributeValues(path) });
    Object.assign(valuesStore, {
      has: (params: ValuesStoreParams) => values.has(requestFor(params)[0]),
      get: (params: ValuesStoreParams) => this.valueOf(params),
      prefetch: (params: ValuesStoreParams) => {
        if (this.obstacleTo(params) === undefined) values.prefetch(...requestFor(params));
      },
      abortAll: (reason?: string, evict?: boolean) => {
        if (evict) values.clear();
        else values.cancel(reason);
        this.hasForgotten ||= evict === true;
      },
      evictErrors: () => values.dropCancelled(),
    });
  }

  /** `render` draws the whole page, and ends when all that it then needs has come. `inView` is read first. */
  async refresh(inView: string[], render: () => Promise<void>): Promise<void> {
    const renderAgain = (): Promise<void> => {
      this.hasForgotten = false;
      this.descriptions.forgetUses();
      this.values.forgetUses();
      return render();
    };
    const before = this.state;
    this.state = await ask<FileState>("state");
    const hasChanged = await this.descriptions.refresh(new Set([...inView, ...this.values.paths]));
    if (hasChanged || this.hasForgotten || before.isOpenForWriting !== this.state.isOpenForWriting)
      await renderAgain();
    if (await this.values.refresh()) await renderAgain();
  }

  async csvOf(params: ValuesStoreParams, builtIn: () => string): Promise<string> {
    const [, wanted] = requestFor(params);
    const { type } = this.descriptions.get(wanted.path) as DatasetDescription;
    if (isNumeric(type)) return withLabelsAsText(builtIn());
    return tableCsv(type, wanted.part, (await fetchValues(wanted)).elements);
  }

  private obstacleTo(params: ValuesStoreParams): string | undefined {
    const [, { path, part }] = requestFor(params);
    if (params.dataset.shape.dims.some((length) => length === 0)) return `${path} has no values yet.`;
    const description = this.descriptions.get(path);
    return description.kind === "dataset" ? excessOf(path, description.type, part) : undefined;
  }

  private valueOf(params: ValuesStoreParams): unknown {
    const obstacle = this.obstacleTo(params);
    if (obstacle !== undefined) throw new Error(obstacle);
    const [key, wanted] = requestFor(params);
    const elements = this.values.get(key, wanted);
    return lengthsOf(wanted.part).length === 0 ? elements[0] : elements;
  }
}
