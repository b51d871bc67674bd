// H5Web zooms to a share of each axis, which would widen as a curve grows. This holds the range of values instead.
import { KeepZoom as KeepAcrossViews, useVisCanvasContext } from "@h5web/lib";
import { useThree } from "@react-three/fiber";
import { type ComponentProps, type ReactNode, useLayoutEffect, useRef } from "react";

export function KeepZoom(props: ComponentProps<typeof KeepAcrossViews>): ReactNode {
  const context = useVisCanvasContext();
  const camera = useThree((state) => state.camera);
  const invalidate = useThree((state) => state.invalidate);
  const previous = useRef(context);

  useLayoutEffect(() => {
    const before = previous.current;
    previous.current = context;
    const domainsOf = ({ abscissaConfig, ordinateConfig }: typeof context): string =>
      String([abscissaConfig.visDomain, ordinateConfig.visDomain]);
    if (domainsOf(before) === domainsOf(context)) return;

    const { xVisibleDomain, yVisibleDomain } = before.getVisibleDomains(camera);
    const axes = [
      ["x", xVisibleDomain.map((value) => context.abscissaScale(value)), context.canvasSize.width],
      ["y", yVisibleDomain.map((value) => context.ordinateScale(value)), context.canvasSize.height],
    ] as const;
    for (const [axis, [start, end], size] of axes) {
      const scale = Math.abs(end - start) / size;
      if (camera.scale[axis] >= 1 || !(scale > 0)) continue;
      camera.scale[axis] = Math.min(1, scale);
      camera.position[axis] = scale < 1 ? (start + end) / 2 : 0;
    }
    camera.updateMatrixWorld();
    invalidate();
  }, [context, camera, invalidate]);

  return <KeepAcrossViews {...props} />;
}
