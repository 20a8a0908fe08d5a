//! Under `cargo fuzz`, fuzzes the target that `DECODER` names. Otherwise it writes a first corpus.
#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| corelane_fuzz::CHOSEN.run(input));

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    let corpus = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus");
    for target in corelane_fuzz::TARGETS {
        let folder = corpus.join(target.name);
        std::fs::create_dir_all(&folder)?;
        for (number, sample) in (target.samples)().iter().enumerate() {
            std::fs::write(folder.join(number.to_string()), sample)?;
        }
    }
    Ok(())
}
