;; Finds the bracket that ends a JSON object or array, 16 bytes at a time. Each mask has one bit
;; for each byte of a block, the lowest for the first. After a change: `npm run generate:scanner`.
(module
  ;; A window on the JSON, and a page to spare so that the last block can be read whole.
  (memory (export "memory") 3 3)

  ;; What a container that goes on in the next window has left open.
  (global $depth (mut i32) (i32.const 0))
  (global $inString (mut i32) (i32.const 0)) ;; All bits, or none.
  (global $isEscaped (mut i32) (i32.const 0))

  ;; Scans from an opening bracket, or from where the last window ended if $resumes is set.
  ;; Returns the place after the closing bracket, -1 if $end comes first, or -2 beyond $maxDepth.
  (func (export "scan")
    (param $at i32) (param $end i32) (param $resumes i32) (param $maxDepth i32) (result i32)
    (local $depth i32) (local $inString i32) (local $isEscaped i32)
    (local $block v128) (local $size i32) (local $live i32) (local $bit i32)
    (local $backslashes i32) (local $escaped i32) (local $strings i32)
    (local $opens i32) (local $closes i32) (local $brackets i32)

    (if (local.get $resumes)
      (then
        (local.set $depth (global.get $depth))
        (local.set $inString (global.get $inString))
        (local.set $isEscaped (global.get $isEscaped))))

    (loop $blocks
      (local.set $block (v128.load (local.get $at)))
      (local.set $size (i32.sub (local.get $end) (local.get $at)))
      (if (i32.gt_u (local.get $size) (i32.const 16)) (then (local.set $size (i32.const 16))))
      (local.set $live (i32.sub (i32.shl (i32.const 1) (local.get $size)) (i32.const 1)))

      ;; A backslash takes the meaning from the next byte, unless it is escaped itself.
      (local.set $escaped (local.get $isEscaped))
      (local.set $backslashes
        (i32.and (local.get $live)
          (i8x16.bitmask (i8x16.eq (local.get $block) (i8x16.splat (i32.const 0x5c))))))
      (loop $escapes
        (if (local.get $backslashes)
          (then
            (local.set $bit (i32.shl (i32.const 1) (i32.ctz (local.get $backslashes))))
            (local.set $backslashes (i32.xor (local.get $backslashes) (local.get $bit)))
            (if (i32.eqz (i32.and (local.get $escaped) (local.get $bit)))
              (then
                (local.set $escaped
                  (i32.or (local.get $escaped) (i32.shl (local.get $bit) (i32.const 1))))))
            (br $escapes))))
      (local.set $isEscaped (i32.shr_u (local.get $escaped) (local.get $size)))
      (local.set $live (i32.and (local.get $live) (i32.xor (local.get $escaped) (i32.const -1))))

      ;; A byte is within a string if an odd number of quotes comes before it. Four shifts give
      ;; each bit the parity of all the bits up to it.
      (local.set $strings
        (i32.and (local.get $live)
          (i8x16.bitmask (i8x16.eq (local.get $block) (i8x16.splat (i32.const 0x22))))))
      (local.set $strings (i32.xor (local.get $strings) (i32.shl (local.get $strings) (i32.const 1))))
      (local.set $strings (i32.xor (local.get $strings) (i32.shl (local.get $strings) (i32.const 2))))
      (local.set $strings (i32.xor (local.get $strings) (i32.shl (local.get $strings) (i32.const 4))))
      (local.set $strings (i32.xor (local.get $strings) (i32.shl (local.get $strings) (i32.const 8))))
      (local.set $strings (i32.xor (local.get $strings) (local.get $inString)))
      (local.set $inString (i32.shr_s (i32.shl (local.get $strings) (i32.const 16)) (i32.const 31)))
      (local.set $live (i32.and (local.get $live) (i32.xor (local.get $strings) (i32.const -1))))

      ;; Setting the bit 0x20 makes "[" a "{", and "]" a "}".
      (local.set $block (v128.or (local.get $block) (i8x16.splat (i32.const 0x20))))
      (local.set $opens
        (i32.and (local.get $live)
          (i8x16.bitmask (i8x16.eq (local.get $block) (i8x16.splat (i32.const 0x7b))))))
      (local.set $closes
        (i32.and (local.get $live)
          (i8x16.bitmask (i8x16.eq (local.get $block) (i8x16.splat (i32.const 0x7d))))))

      (if
        (i32.and
          (i32.gt_u (local.get $depth) (i32.popcnt (local.get $closes)))
          (i32.le_u (i32.add (local.get $depth) (i32.const 16)) (local.get $maxDepth)))
        ;; The block can reach neither the end nor the limit, so its brackets are only counted.
        (then
          (local.set $depth
            (i32.add (local.get $depth)
              (i32.sub (i32.popcnt (local.get $opens)) (i32.popcnt (local.get $closes))))))
        (else
          (local.set $brackets (i32.or (local.get $opens) (local.get $closes)))
          (loop $walk
            (if (local.get $brackets)
              (then
                (local.set $bit (i32.shl (i32.const 1) (i32.ctz (local.get $brackets))))
                (local.set $brackets (i32.xor (local.get $brackets) (local.get $bit)))
                (local.set $depth
                  (i32.add (local.get $depth)
                    (select (i32.const 1) (i32.const -1)
                      (i32.and (local.get $opens) (local.get $bit)))))
                (if (i32.eqz (local.get $depth))
                  (then
                    (return
                      (i32.add (local.get $at) (i32.add (i32.ctz (local.get $bit)) (i32.const 1))))))
                (if (i32.gt_u (local.get $depth) (local.get $maxDepth))
                  (then (return (i32.const -2))))
                (br $walk))))))

      (local.set $at (i32.add (local.get $at) (i32.const 16)))
      (br_if $blocks (i32.lt_u (local.get $at) (local.get $end))))

    (global.set $depth (local.get $depth))
    (global.set $inString (local.get $inString))
    (global.set $isEscaped (local.get $isEscaped))
    (i32.const -1)))
