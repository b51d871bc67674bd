;; The loops that JavaScript is too slow for. They work on a plugin's memory.
;; `npm run kernels` compiles this file to kernels-binary.ts.
(module
  (import "env" "memory" (memory 1))

  ;; The plugins copy a few bytes at a time, and `memory.copy` has a high fixed cost.
  (func (export "memmove") (param $to i32) (param $from i32) (param $size i32) (result i32)
    (local $last i32) (local $tail v128)
    (if (i32.le_u (i32.sub (local.get $size) (i32.const 16)) (i32.const 16))
      (then
        (local.set $last (i32.sub (local.get $size) (i32.const 16)))
        (local.set $tail (v128.load (i32.add (local.get $from) (local.get $last))))
        (v128.store (local.get $to) (v128.load (local.get $from)))
        (v128.store (i32.add (local.get $to) (local.get $last)) (local.get $tail)))
      (else (memory.copy (local.get $to) (local.get $from) (local.get $size))))
    (local.get $to))

  (func (export "memset") (param $to i32) (param $byte i32) (param $size i32) (result i32)
    (memory.fill (local.get $to) (local.get $byte) (local.get $size))
    (local.get $to))

  ;; Transposes a matrix of at least 8 by 8 bytes, in tiles of that size. The last tile of an axis may overlap its neighbour.
  (func (export "transposeBytes") (param $from i32) (param $to i32) (param $rows i32) (param $columns i32)
    (local $row i32) (local $column i32) (local $at i32)
    (local $a v128) (local $b v128) (local $c v128) (local $d v128)
    (local $e v128) (local $f v128) (local $g v128) (local $h v128)
    (loop $eachRow
      (if (i32.gt_u (i32.add (local.get $row) (i32.const 8)) (local.get $rows))
        (then (local.set $row (i32.sub (local.get $rows) (i32.const 8)))))
      (local.set $column (i32.const 0))
      (loop $eachColumn
        (if (i32.gt_u (i32.add (local.get $column) (i32.const 8)) (local.get $columns))
          (then (local.set $column (i32.sub (local.get $columns) (i32.const 8)))))

        ;; Interleave the bytes of each two rows.
        (local.set $at
          (i32.add (local.get $from) (i32.add (i32.mul (local.get $row) (local.get $columns)) (local.get $column))))
        (local.set $a (i8x16.shuffle 0 16 1 17 2 18 3 19 4 20 5 21 6 22 7 23
          (v128.load64_zero (local.get $at))
          (v128.load64_zero (local.tee $at (i32.add (local.get $at) (local.get $columns))))))
        (local.set $b (i8x16.shuffle 0 16 1 17 2 18 3 19 4 20 5 21 6 22 7 23
          (v128.load64_zero (local.tee $at (i32.add (local.get $at) (local.get $columns))))
          (v128.load64_zero (local.tee $at (i32.add (local.get $at) (local.get $columns))))))
        (local.set $c (i8x16.shuffle 0 16 1 17 2 18 3 19 4 20 5 21 6 22 7 23
          (v128.load64_zero (local.tee $at (i32.add (local.get $at) (local.get $columns))))
          (v128.load64_zero (local.tee $at (i32.add (local.get $at) (local.get $columns))))))
        (local.set $d (i8x16.shuffle 0 16 1 17 2 18 3 19 4 20 5 21 6 22 7 23
          (v128.load64_zero (local.tee $at (i32.add (local.get $at) (local.get $columns))))
          (v128.load64_zero (local.tee $at (i32.add (local.get $at) (local.get $columns))))))

        ;; Then pairs of bytes, and then groups of four, which leaves two columns in each vector.
        (local.set $e (i8x16.shuffle 0 1 16 17 2 3 18 19 4 5 20 21 6 7 22 23 (local.get $a) (local.get $b)))
        (local.set $f (i8x16.shuffle 8 9 24 25 10 11 26 27 12 13 28 29 14 15 30 31 (local.get $a) (local.get $b)))
        (local.set $g (i8x16.shuffle 0 1 16 17 2 3 18 19 4 5 20 21 6 7 22 23 (local.get $c) (local.get $d)))
        (local.set $h (i8x16.shuffle 8 9 24 25 10 11 26 27 12 13 28 29 14 15 30 31 (local.get $c) (local.get $d)))
        (local.set $a (i8x16.shuffle 0 1 2 3 16 17 18 19 4 5 6 7 20 21 22 23 (local.get $e) (local.get $g)))
        (local.set $b (i8x16.shuffle 8 9 10 11 24 25 26 27 12 13 14 15 28 29 30 31 (local.get $e) (local.get $g)))
        (local.set $c (i8x16.shuffle 0 1 2 3 16 17 18 19 4 5 6 7 20 21 22 23 (local.get $f) (local.get $h)))
        (local.set $d (i8x16.shuffle 8 9 10 11 24 25 26 27 12 13 14 15 28 29 30 31 (local.get $f) (local.get $h)))

        (local.set $at
          (i32.add (local.get $to) (i32.add (i32.mul (local.get $column) (local.get $rows)) (local.get $row))))
        (v128.store64_lane 0 (local.get $at) (local.get $a))
        (v128.store64_lane 1 (local.tee $at (i32.add (local.get $at) (local.get $rows))) (local.get $a))
        (v128.store64_lane 0 (local.tee $at (i32.add (local.get $at) (local.get $rows))) (local.get $b))
        (v128.store64_lane 1 (local.tee $at (i32.add (local.get $at) (local.get $rows))) (local.get $b))
        (v128.store64_lane 0 (local.tee $at (i32.add (local.get $at) (local.get $rows))) (local.get $c))
        (v128.store64_lane 1 (local.tee $at (i32.add (local.get $at) (local.get $rows))) (local.get $c))
        (v128.store64_lane 0 (local.tee $at (i32.add (local.get $at) (local.get $rows))) (local.get $d))
        (v128.store64_lane 1 (local.tee $at (i32.add (local.get $at) (local.get $rows))) (local.get $d))

        (br_if $eachColumn
          (i32.lt_u (local.tee $column (i32.add (local.get $column) (i32.const 8))) (local.get $columns))))
      (br_if $eachRow (i32.lt_u (local.tee $row (i32.add (local.get $row) (i32.const 8))) (local.get $rows)))))

  ;; Takes 8 rows of at least 16 bytes, which start `fromGap` apart. In each column, bit i of row j becomes bit j of row i.
  (func (export "transposeBits")
    (param $from i32) (param $fromGap i32) (param $to i32) (param $toGap i32) (param $columns i32)
    (local $column i32) (local $at i32) (local $mask v128) (local $swap v128)
    (local $a v128) (local $b v128) (local $c v128) (local $d v128)
    (local $e v128) (local $f v128) (local $g v128) (local $h v128)
    (loop $eachColumn
      (if (i32.gt_u (i32.add (local.get $column) (i32.const 16)) (local.get $columns))
        (then (local.set $column (i32.sub (local.get $columns) (i32.const 16)))))
      (local.set $at (i32.add (local.get $from) (local.get $column)))
      (local.set $a (v128.load (local.get $at)))
      (local.set $b (v128.load (local.tee $at (i32.add (local.get $at) (local.get $fromGap)))))
      (local.set $c (v128.load (local.tee $at (i32.add (local.get $at) (local.get $fromGap)))))
      (local.set $d (v128.load (local.tee $at (i32.add (local.get $at) (local.get $fromGap)))))
      (local.set $e (v128.load (local.tee $at (i32.add (local.get $at) (local.get $fromGap)))))
      (local.set $f (v128.load (local.tee $at (i32.add (local.get $at) (local.get $fromGap)))))
      (local.set $g (v128.load (local.tee $at (i32.add (local.get $at) (local.get $fromGap)))))
      (local.set $h (v128.load (local.tee $at (i32.add (local.get $at) (local.get $fromGap)))))

      ;; Swap single bits between neighbouring rows.
      (local.set $mask (i8x16.splat (i32.const 0x55)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $a) (i32.const 1)) (local.get $b)) (local.get $mask)))
      (local.set $a (v128.xor (local.get $a) (i64x2.shl (local.get $swap) (i32.const 1))))
      (local.set $b (v128.xor (local.get $b) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $c) (i32.const 1)) (local.get $d)) (local.get $mask)))
      (local.set $c (v128.xor (local.get $c) (i64x2.shl (local.get $swap) (i32.const 1))))
      (local.set $d (v128.xor (local.get $d) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $e) (i32.const 1)) (local.get $f)) (local.get $mask)))
      (local.set $e (v128.xor (local.get $e) (i64x2.shl (local.get $swap) (i32.const 1))))
      (local.set $f (v128.xor (local.get $f) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $g) (i32.const 1)) (local.get $h)) (local.get $mask)))
      (local.set $g (v128.xor (local.get $g) (i64x2.shl (local.get $swap) (i32.const 1))))
      (local.set $h (v128.xor (local.get $h) (local.get $swap)))

      ;; Swap pairs of bits between rows that are two apart.
      (local.set $mask (i8x16.splat (i32.const 0x33)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $a) (i32.const 2)) (local.get $c)) (local.get $mask)))
      (local.set $a (v128.xor (local.get $a) (i64x2.shl (local.get $swap) (i32.const 2))))
      (local.set $c (v128.xor (local.get $c) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $b) (i32.const 2)) (local.get $d)) (local.get $mask)))
      (local.set $b (v128.xor (local.get $b) (i64x2.shl (local.get $swap) (i32.const 2))))
      (local.set $d (v128.xor (local.get $d) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $e) (i32.const 2)) (local.get $g)) (local.get $mask)))
      (local.set $e (v128.xor (local.get $e) (i64x2.shl (local.get $swap) (i32.const 2))))
      (local.set $g (v128.xor (local.get $g) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $f) (i32.const 2)) (local.get $h)) (local.get $mask)))
      (local.set $f (v128.xor (local.get $f) (i64x2.shl (local.get $swap) (i32.const 2))))
      (local.set $h (v128.xor (local.get $h) (local.get $swap)))

      ;; Swap halves of bytes between rows that are four apart.
      (local.set $mask (i8x16.splat (i32.const 0x0f)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $a) (i32.const 4)) (local.get $e)) (local.get $mask)))
      (local.set $a (v128.xor (local.get $a) (i64x2.shl (local.get $swap) (i32.const 4))))
      (local.set $e (v128.xor (local.get $e) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $b) (i32.const 4)) (local.get $f)) (local.get $mask)))
      (local.set $b (v128.xor (local.get $b) (i64x2.shl (local.get $swap) (i32.const 4))))
      (local.set $f (v128.xor (local.get $f) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $c) (i32.const 4)) (local.get $g)) (local.get $mask)))
      (local.set $c (v128.xor (local.get $c) (i64x2.shl (local.get $swap) (i32.const 4))))
      (local.set $g (v128.xor (local.get $g) (local.get $swap)))
      (local.set $swap (v128.and (v128.xor (i64x2.shr_u (local.get $d) (i32.const 4)) (local.get $h)) (local.get $mask)))
      (local.set $d (v128.xor (local.get $d) (i64x2.shl (local.get $swap) (i32.const 4))))
      (local.set $h (v128.xor (local.get $h) (local.get $swap)))

      (local.set $at (i32.add (local.get $to) (local.get $column)))
      (v128.store (local.get $at) (local.get $a))
      (v128.store (local.tee $at (i32.add (local.get $at) (local.get $toGap))) (local.get $b))
      (v128.store (local.tee $at (i32.add (local.get $at) (local.get $toGap))) (local.get $c))
      (v128.store (local.tee $at (i32.add (local.get $at) (local.get $toGap))) (local.get $d))
      (v128.store (local.tee $at (i32.add (local.get $at) (local.get $toGap))) (local.get $e))
      (v128.store (local.tee $at (i32.add (local.get $at) (local.get $toGap))) (local.get $f))
      (v128.store (local.tee $at (i32.add (local.get $at) (local.get $toGap))) (local.get $g))
      (v128.store (local.tee $at (i32.add (local.get $at) (local.get $toGap))) (local.get $h))
      (br_if $eachColumn
        (i32.lt_u (local.tee $column (i32.add (local.get $column) (i32.const 16))) (local.get $columns))))))
