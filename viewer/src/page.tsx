// The page of `h5coord view`: H5Web, drawn again in place whenever the file changes, above the strip of writers.
import {
  App,
  DataProvider,
  type DataProviderApi,
  enableBigIntSerialization,
  useDataContext,
  type ValuesStoreParams,
} from "@h5web/app";
import { memo, type ReactNode, startTransition, useEffect, useState } from "react";
import { createRoot } from "react-dom/client";
import type { FileState } from "../../cli/view/messages.ts";
import { LiveFile } from "./live-file.ts";
import { keepPolling } from "./polling.ts";
import { ask } from "./requests.ts";
import { Revision } from "./revision.ts";
import { Strip } from "./strip.tsx";

const PAUSE_MS = 200;

/** `LiveFile` answers in its place, but for the search. */
function providerApi(file: LiveFile): DataProviderApi {
  const unused = (): Promise<never> => new Promise(() => {});
  let paths: Promise<string[]> | undefined;
  return {
    filepath: file.state.path,
    getEntity: unused,
    getValue: unused,
    getAttrValues: unused,
    // H5Web asks again at each change of the file until it has them, and each request walks the whole file.
    getSearchablePaths: () => (paths ??= ask<string[]>("paths").finally(() => (paths = undefined))),
    getExportURL: (format, dataset, selection, builtIn) =>
      builtIn &&
      (async () =>
        new Blob([
          format === "csv"
            ? await file.csvOf({ dataset, selection } as ValuesStoreParams, builtIn)
            : builtIn(),
        ])),
  };
}

/** H5Web tells of the user's place only through its tree. */
function pathsInTree(condition: string): string[] {
  return Array.from(
    document.querySelectorAll<HTMLElement>(`[data-path]${condition}`),
    ({ dataset }) => dataset.path!,
  );
}

/** So that a reload, or a copy of the URL, shows the same object. */
function noteInUrl(path: string | undefined): void {
  if (path === undefined) return;
  const hash = `#${new URLSearchParams({ path }).toString()}`;
  if (hash !== location.hash) history.replaceState(null, "", hash);
}

function Viewer({ file }: { file: LiveFile }): ReactNode {
  file.takeOver(useDataContext());
  const [initialPath] = useState(() => new URLSearchParams(location.hash.slice(1)).get("path") ?? "/");
  return <App initialPath={initialPath} />;
}

function LiveViewer({
  file,
  onProblem,
}: {
  file: LiveFile;
  onProblem: (problem?: string) => void;
}): ReactNode {
  const [api] = useState(() => providerApi(file));
  const [drawn, setDrawn] = useState({ revision: 0, done() {} });
  useEffect(() => drawn.done(), [drawn]);
  useEffect(() => {
    // In a transition, React leaves the old plot on the screen until the new one has its values.
    const render = (): Promise<void> =>
      new Promise((done) =>
        startTransition(() => setDrawn(({ revision }) => ({ revision: revision + 1, done }))),
      );
    return keepPolling(PAUSE_MS, onProblem, () => {
      const selected = pathsInTree('[aria-selected="true"]');
      noteInUrl(selected[0]);
      return file.refresh(["/", ...selected, ...pathsInTree('[aria-expanded="true"]')], render);
    });
  }, [file, onProblem]);
  return (
    <Revision.Provider value={drawn.revision}>
      <DataProvider api={api}>
        <Viewer file={file} />
      </DataProvider>
    </Revision.Provider>
  );
}

const SteadyViewer = memo(LiveViewer);

function Page(): ReactNode {
  const [file, setFile] = useState<LiveFile>();
  const [problem, setProblem] = useState<string>();
  useEffect(() => {
    const stop = keepPolling(PAUSE_MS, setProblem, async () => {
      const state = await ask<FileState>("state");
      stop();
      document.title = `${state.path.slice(state.path.lastIndexOf("/") + 1)} – h5coord`;
      setFile(new LiveFile(state));
    });
    return stop;
  }, []);
  return (
    <>
      <main>{file && <SteadyViewer file={file} onProblem={setProblem} />}</main>
      <Strip problem={problem} />
    </>
  );
}

enableBigIntSerialization();
createRoot(document.getElementById("page")!).render(<Page />);
