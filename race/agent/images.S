// The device code, which the build has compiled to these files.

        .section .rodata
        .macro  image name, file
        .globl  \name
        .hidden \name
        .balign 16
\name:  .incbin "\file"
        .endm

        image   tasuki_race_patch, patch.fatbin
        image   tasuki_race_hand_over, hand_over.fatbin

        .section .note.GNU-stack, "", @progbits
