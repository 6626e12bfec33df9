/* Linux maps a program 64 KiB at a time, and counts that as its memory. Code that a controller seldom
   runs therefore goes together, and not between the code that it always runs. A function's section
   is named after its mangled name, in which each part starts with its length. */
SECTIONS {
  .text.seldom : {
    /* The command line, and the CRDs' schemas. */
    *(.text.*gatewright3cli* .text.*schemars*)
    /* Finding the field that does not decode, and backtraces. */
    *(.text.*serde_path_to_error* .text.*parse_tracking_path* .text.*gimli* .text.*addr2line*)
    /* Patches, and the YAML of a bootstrap. */
    *(.text.*prost_reflect* .text.*jsonpath* .text.*serde_json_path*)
    *(.text.*serde_saphyr* .text.*granit_parser* .text.*annotate_snippets*)
    /* Users' regular expressions. */
    *(.text.*regex* .text.*aho_corasick*)
    /* There is a copy of each of these for hundreds of types, and an installation uses few. */
    *(.text.*serde_ignored*)
    *(.text.*message5merge* .text.*merge_field* .text.*merge_repeated* .text.*is_map*)
    *(.text.*slice4sort* .text.*btree6remove* .text.*k8s_openapi*)
  }
} INSERT AFTER .text;
