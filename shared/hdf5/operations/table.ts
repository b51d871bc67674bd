// Every operation on an HDF5 file. The engine's messages, and the calls of Node and Python, all come from here.
import * as attributes from "./attributes.ts";
import * as creation from "./dataset-creation.ts";
import * as reads from "./dataset-reads.ts";
import * as shapes from "./dataset-shapes.ts";
import * as writes from "./dataset-writes.ts";
import * as dimensions from "./dimensions.ts";
import * as groups from "./groups.ts";
import * as objects from "./objects.ts";
import type { OperationDefinition } from "./operation.ts";
import * as references from "./references.ts";
import * as scattered from "./scattered.ts";
import * as storage from "./storage.ts";
import * as virtual from "./virtual.ts";

export const OPERATIONS = {
  ...groups,
  ...attributes,
  ...creation,
  ...reads,
  ...shapes,
  ...writes,
  ...storage,
  ...dimensions,
  ...objects,
  ...references,
  ...scattered,
  ...virtual,
};

export type OperationName = keyof typeof OPERATIONS;

type Parts<Name extends OperationName> =
  (typeof OPERATIONS)[Name] extends OperationDefinition<infer Args, infer Outcome> ? [Args, Outcome] : never;

export type ArgsOf<Name extends OperationName> = Parts<Name>[0];
export type ResultOf<Name extends OperationName> = Parts<Name>[1];

export function operationNamed<Name extends OperationName>(
  name: Name,
): OperationDefinition<ArgsOf<Name>, ResultOf<Name>> {
  return OPERATIONS[name] as unknown as OperationDefinition<ArgsOf<Name>, ResultOf<Name>>;
}
