// What @h5web/app gets in place of @h5web/lib: the same, but for the parts that lose the user's place when data grows.
export * from "@h5web/lib";
export { DimensionMapper } from "./dimension-mapper.tsx";
export { KeepZoom } from "./keep-zoom.tsx";
export { initDimMapping } from "./slicing.ts";
