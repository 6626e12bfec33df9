//! Has the linker follow `seldom.ld`.

use std::env;

use super::Result;

pub fn keep_seldom_code_apart() -> Result<()> {
    let is_for_a_cluster =
        env::var("CARGO_CFG_TARGET_OS")? == "linux" && env::var("PROFILE")? == "release";
    // mold and gold cannot read the script.
    let has_own_linker = env::var("CARGO_ENCODED_RUSTFLAGS")?.contains("-fuse-ld");
    if is_for_a_cluster && !has_own_linker {
        let folder = env::var("CARGO_MANIFEST_DIR")?;
        println!("cargo::rustc-link-arg-bins=-T{folder}/build/seldom.ld");
    }
    Ok(())
}
