/* Gives the archive a segment of its own, above all others, so that it can be made any size. */
SECTIONS {
  .microtask ALIGN(CONSTANT(MAXPAGESIZE)) (READONLY) : {
    HIDDEN(microtask_archive = .);
    QUAD(0)
  }
} INSERT AFTER .bss;
