//! Takes plotly.js out of the `plotly` crate, so that the rest of that crate stays out of the
//! binary.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tags = plotly::Plot::offline_js_sources();
    let (_, rest) = tags.split_once('>').ok_or("plotly has no script")?;
    let (script, _) = rest
        .split_once("</script>")
        .ok_or("plotly's script has no end")?;
    let folder = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=build.rs");
    Ok(std::fs::write(folder.join("plotly.min.js"), script)?)
}
