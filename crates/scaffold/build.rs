fn main() {
    // The templates are embedded, and cargo does not see into `include_dir!`.
    println!("cargo::rerun-if-changed=../../templates");
}
