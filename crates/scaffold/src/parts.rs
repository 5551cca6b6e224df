//! A template that is several projects, written side by side on simulated data.

use std::collections::BTreeMap;
use std::path::Path;

use marketkit_core::{Error, Result};
use marketkit_simulate::{SAMPLE_SEED, simulator};
use toml_edit::{Array, DocumentMut};

use crate::draft::{Draft, read, write};
use crate::template::{Part, Parts};
use crate::{Request, Run, Scaffolded, new};

impl Part {
    /// `new` was given its files as a user's would be.
    fn mark_simulated(&self, folder: &Path) -> Result<()> {
        let path = folder.join("marketkit.toml");
        let mut project: DocumentMut = read(&path)?
            .parse()
            .map_err(|error| Error::failed(format!("{error}")))?;
        for (source, file) in &self.data {
            let marks =
                Array::from_iter(marketkit_runner::file_mark(&folder.join("data").join(file)));
            project["sources"][source]["simulated"] = toml_edit::value(marks);
        }
        write(&path, project.to_string())
    }
}

impl Parts {
    /// Whether the request leaves open what makes one of the projects.
    pub fn are_wanted(&self, request: &Request) -> bool {
        let key = |setting: &String| setting.split('=').next().map(str::to_owned);
        let is_in_all = |given: &String| {
            self.projects
                .values()
                .all(|part| part.set.iter().any(|own| key(own) == key(given)))
        };
        request.data.is_empty() && !request.set.iter().any(is_in_all)
    }

    pub fn write(&self, request: &Request) -> Result<Scaffolded> {
        if request.rust.is_some() {
            return Err(Error::usage("this template is several projects")
                .fix("make one of them, with its --data and --set, or leave out --rust"));
        }
        let simulator = simulator(&self.simulator)
            .ok_or_else(|| Error::failed(format!("there is no simulator `{}`", self.simulator)))?;
        let files = BTreeMap::from_iter(simulator.run(SAMPLE_SEED, None).files);
        let mut draft = Draft::new()?;
        for (name, file) in self
            .projects
            .iter()
            .flat_map(|(name, part)| part.data.values().map(move |file| (name, file)))
        {
            draft.create(
                &format!("{name}/data/{file}"),
                files.get(file).map_or("", String::as_str),
            )?;
        }
        draft.write(&request.folder)?;
        let mut decisions = Vec::new();
        for (name, part) in &self.projects {
            let folder = request.folder.join(name);
            let data = part
                .data
                .iter()
                .map(|(source, file)| format!("{source}=data/{file}"))
                .collect();
            let set = [&part.set[..], &request.set].concat();
            new(&Request {
                template: request.template.clone(),
                base: folder.clone(),
                folder,
                data,
                map: Vec::new(),
                set,
                rust: None,
                ..*request
            })?;
            part.mark_simulated(&request.folder.join(name))?;
            decisions.push(format!("{name}: a project on simulated data"));
        }
        let run = |words: &Vec<String>| Run {
            folder: request.folder.join(&words[0]),
            job: words.get(1).cloned(),
            as_of: None,
        };
        Ok(Scaffolded {
            jobs: vec![request.template.clone()],
            decisions,
            servers: Vec::new(),
            runs: self.runs.iter().map(run).collect(),
        })
    }
}
