// H5Web's controls for the axes and the slice, with a switch that follows the last frame.
import { DimensionMapper as Controls, type DimensionMapping } from "@h5web/lib";
import {
  type ComponentProps,
  type ReactNode,
  type SyntheticEvent,
  useLayoutEffect,
  useReducer,
  useRef,
} from "react";
import { Growth } from "../strip.tsx";
import { applied, type Choice, choiceFor, choose, followedAxis, sourceOf } from "./slicing.ts";

export function DimensionMapper(props: ComponentProps<typeof Controls>): ReactNode {
  const { dims, dimMapping: mapping, onChange } = props;
  const { path, grows } = sourceOf(dims);
  const axis = followedAxis(dims, mapping);
  const { follows } = choiceFor(dims, mapping);
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const controls = useRef({ key: 0, shown: String(mapping), isPressed: false }).current;

  function change(choice: Choice): void {
    choose(dims, choice);
    onChange(applied(dims, choice));
    redraw();
  }

  // H5Web may have taken the mapping from another dataset of the same shape.
  useLayoutEffect(() => {
    const choice = { mapping, follows };
    if (String(applied(dims, choice)) === String(mapping)) choose(dims, choice);
    else change(choice);
  });

  function stopFollowing({ target }: SyntheticEvent): void {
    // A slider's label has its axis in its id, and the slider lies beside it.
    const slider = document.getElementById(`h5w-slider-${axis}-label`)?.parentElement;
    if (follows && slider?.contains(target as Node)) change({ mapping, follows: false });
  }

  function onUserChange(next: DimensionMapping): void {
    controls.shown = String(next);
    change({ mapping: next, follows });
  }

  // A slider takes its place only when it is made. Making it anew under the pointer would lose the click.
  const isStale = controls.shown !== String(mapping) && !controls.isPressed;
  const key = controls.key + Number(isStale);
  // Only a render that reaches the screen counts. One that waits for the next frame may be overtaken by a press.
  useLayoutEffect(() => {
    if (isStale) Object.assign(controls, { key, shown: String(mapping) });
  });
  const growing = axis >= 0 ? axis : grows.indexOf(true);
  return (
    <>
      {!dims.includes(0) && (
        <Controls
          {...props}
          key={key}
          onChange={onUserChange}
          onFocusCapture={stopFollowing}
          onPointerDownCapture={(event) => {
            controls.isPressed = true;
            stopFollowing(event);
          }}
          onClickCapture={() => (controls.isPressed = false)}
          onPointerLeave={() => (controls.isPressed = false)}
        />
      )}
      {growing >= 0 && (
        <Growth key={path} length={dims[growing]}>
          {axis >= 0 && (
            <label>
              <input
                type="checkbox"
                checked={follows}
                onChange={() => change({ mapping, follows: !follows })}
              />
              Follow the last
            </label>
          )}
        </Growth>
      )}
    </>
  );
}
