// What @h5web/app gets in place of react-error-boundary. A plot that has failed is tried again when the file changes.
import { type ReactNode, useContext } from "react";
import { ErrorBoundary as Boundary, type ErrorBoundaryProps } from "react-error-boundary";
import { Revision } from "../revision.ts";

export function ErrorBoundary(props: ErrorBoundaryProps): ReactNode {
  return <Boundary {...props} resetKeys={[...(props.resetKeys ?? []), useContext(Revision)]} />;
}
