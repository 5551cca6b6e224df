//! Takes plotly.js out of the `plotly` crate, with only the kinds of chart that reports draw.
//!
//! The crate has the full bundle, of which maps and 3D are three quarters, and a browser needs
//! over a second to load it. This leaves what plotly.js calls a custom bundle.

use std::collections::{HashMap, HashSet};

/// Lines, areas and dots are in its core.
const TRACES: [&str; 3] = ["bar", "heatmap", "sankey"];
/// What follows a module's name in the bundle: `var name=ye(...);`. Calling the name loads it.
const MODULE: &str = "=ye(";
/// The same for modules whose functions stand outside them, behind the module before.
const OPEN_MODULE: &str = "=Ll(";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let script = custom_bundle(&plotly::Plot::offline_js_sources())
        .ok_or("this version of plotly.js is bundled in another way")?;
    let folder = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=build.rs");
    Ok(std::fs::write(folder.join("plotly.min.js"), script)?)
}

fn custom_bundle(tags: &str) -> Option<String> {
    let (script, _) = tags.split_once('>')?.1.split_once("</script>")?;
    let mut starts: Vec<(&str, usize)> = script
        .match_indices(MODULE)
        .map(|(end, _)| (last_name(&script[..end]), end))
        .filter_map(|(name, end)| {
            let before = script[..end - name.len()].strip_suffix(";var ")?;
            Some((name, before.len() + 1))
        })
        .collect();
    let modules: Vec<(&str, &str)> = starts
        .windows(2)
        .map(|pair| (pair[0].0, &script[pair[0].1..pair[1].1]))
        .collect();

    // The last module registers the kinds.
    let (before, rest) = script[starts.pop()?.1..].split_once(".register([")?;
    let load = |trace: &str| {
        let mark = format!("moduleType:\"trace\",name:\"{trace}\"");
        let (name, _) = modules.iter().find(|(_, code)| code.contains(&mark))?;
        Some(format!("{name}()"))
    };
    let traces = TRACES.map(load).into_iter().collect::<Option<Vec<_>>>()?;
    let (_, after) = rest.split_once(']')?;
    let entry = format!("{before}.register([{}]{after}", traces.join(","));

    let is_open = |code: &str| code.contains(OPEN_MODULE);
    let code_of: HashMap<&str, &str> = modules.iter().copied().collect();
    let mut unread: Vec<&str> = (modules.iter().map(|(_, code)| *code))
        .filter(|code| is_open(code))
        .chain([entry.as_str()])
        .collect();
    let mut used = HashSet::new();
    while let Some(code) = unread.pop() {
        let called = code.split("()").map(last_name);
        unread.extend(
            called
                .filter(|name| used.insert(*name))
                .flat_map(|name| code_of.get(name)),
        );
    }
    let kept = (modules.iter())
        .filter(|(name, code)| used.contains(name) || is_open(code))
        .map(|(_, code)| *code);
    // The hint has Chromium compile the script while it loads it.
    let head = [
        "//# allFunctionsCalledOnLoad\n",
        &script[..starts.first()?.1],
    ];
    Some(
        head.into_iter()
            .chain(kept)
            .chain([entry.as_str()])
            .collect(),
    )
}

fn last_name(code: &str) -> &str {
    let before = code.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_$".contains(c));
    &code[before.len()..]
}
