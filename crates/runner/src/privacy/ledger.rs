//! What has been spent on each protected source. Entries are only ever added.

use marketkit_core::Section;
use marketkit_core::prelude::*;
use marketkit_core::privacy::Cost;
use marketkit_numeric::composition::total_epsilon;
use marketkit_project::{Place, Step};
use marketkit_store::{Commit, Record, Store};

use crate::{Engine, Project};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    pub spends: Vec<Spend>,
    /// The least epsilon and delta that the data's owners allow, as of the last release.
    pub owners_limit: Option<(f64, f64)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Spend {
    pub at: i64,
    pub step: String,
    pub cost: Cost,
}

fn key(id: &str) -> String {
    format!("privacy/ledger/{id}")
}

/// A ledger with its limits.
pub(super) struct Account {
    pub key: String,
    pub ledger: Ledger,
    limit: (f64, f64),
}

impl Account {
    pub fn open(project: &Project, store: &Store, name: &str) -> Result<Self> {
        let (spec, here) = (&project.file.privacy[name], |error: Error| {
            Place::new(&project.document, "privacy", name).locate(error)
        });
        let unnamed = || {
            here(
                Error::usage(format!("`{name}` has no ledger yet"))
                    .fix("run `marketkit budget --start`, and put the line that it prints here"),
            )
        };
        let key = key(spec.ledger.as_ref().ok_or_else(unnamed)?);
        let missing = || {
            let error = Error::failed(format!(
                "the ledger of `{name}` is not in this warehouse, so nobody can tell what has been spent"
            ));
            here(
                error
                    .fix("run where the project's `warehouse` folder is, or restore that folder")
                    .about("ledger"),
            )
        };
        Ok(Self {
            ledger: store.record(&key)?.ok_or_else(missing)?.read()?,
            key,
            limit: (spec.budget, spec.delta_budget),
        })
    }

    /// Epsilon and delta.
    pub fn limit(&self) -> (f64, f64) {
        self.ledger.owners_limit.map_or(self.limit, |owners| {
            (owners.0.min(self.limit.0), owners.1.min(self.limit.1))
        })
    }

    /// The epsilon of all releases so far, and `more`.
    pub fn spent(&self, more: Option<Cost>) -> f64 {
        total_epsilon(
            &self
                .ledger
                .spends
                .iter()
                .map(|spend| spend.cost)
                .chain(more)
                .collect::<Vec<_>>(),
            self.limit().1,
        )
    }

    pub fn affords(&self, cost: Cost) -> bool {
        self.spent(Some(cost)) <= self.limit().0 * (1.0 + 1e-9)
    }
}

pub(super) fn rounded(epsilon: f64) -> f64 {
    (epsilon * 1e6).round() / 1e6
}

/// Makes the empty ledgers whose ids start with `fresh`, which the caller has just drawn, in the
/// warehouse of the folder `root`.
pub fn start_ledgers_in(project: &Project, root: &std::path::Path, fresh: &str) -> Result<()> {
    let ids = project
        .file
        .privacy
        .values()
        .filter_map(|spec| spec.ledger.as_ref())
        .filter(|id| id.starts_with(fresh));
    start(root, ids.cloned().collect())
}

fn start(root: &std::path::Path, ids: Vec<String>) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let (store, mut commit) = (
        Store::write(&root.join("warehouse"), || {})?,
        Commit::default(),
    );
    for key in ids.iter().map(|id| key(id)) {
        commit.records.insert(
            key.clone(),
            store
                .record(&key)?
                .or(Some(Record::of(&Ledger::default())?)),
        );
    }
    store.commit(&commit)
}

impl Engine {
    /// Makes a ledger for each entry under `[privacy]` that names none, and returns the lines to
    /// add to the project's file.
    pub fn start_ledgers(&self) -> Result<String> {
        let unnamed = self
            .project
            .file
            .privacy
            .iter()
            .filter(|(_, spec)| spec.ledger.is_none());
        let fresh: Vec<(&String, String)> = unnamed
            .map(|(name, _)| (name, format!("{:032x}", rand::random::<u128>())))
            .collect();
        if fresh.is_empty() {
            return Err(Error::usage("no entry under [privacy] lacks a ledger")
                .fix("add one for a source that has never been released"));
        }
        start(
            &self.project.root,
            fresh.iter().map(|(_, id)| id.clone()).collect(),
        )?;
        Ok(fresh
            .iter()
            .map(|(name, id)| format!("# under [privacy.{name}]\nledger = \"{id}\"\n"))
            .collect())
    }

    /// What each ledger has spent and has left, and then its releases.
    pub fn budget(&self) -> Result<Vec<Section>> {
        let store = self.read_store()?;
        let open =
            |name: &'_ String| Ok((name.clone(), Account::open(&self.project, &store, name)?));
        let accounts: Vec<(String, Account)> = self
            .project
            .file
            .privacy
            .keys()
            .map(open)
            .collect::<Result<_>>()?;
        if accounts.is_empty() {
            return Err(Error::usage("the project protects no source")
                .fix("start from `marketkit new private-report`, or add [privacy.NAME]"));
        }
        let figures = |name, figure: fn(&Account) -> f64| {
            frame::float_column(name, accounts.iter().map(|own| figure(&own.1)))
        };
        let totals = vec![
            frame::text_column("ledger", accounts.iter().map(|own| &own.0)),
            frame::integer_column(
                "releases",
                accounts.iter().map(|own| own.1.ledger.spends.len() as i64),
            ),
            figures("spent", |own| rounded(own.spent(None))),
            figures("left", |own| {
                rounded(own.limit().0 - own.spent(None)).max(0.0)
            }),
            figures("budget", |own| own.limit().0),
            figures("delta_budget", |own| own.limit().1),
        ];
        let spends = || {
            accounts.iter().flat_map(|(name, account)| {
                account.ledger.spends.iter().map(move |spend| (name, spend))
            })
        };
        let releases = vec![
            frame::text_column("ledger", spends().map(|own| own.0)),
            calendar::timestamps(
                "at",
                spends()
                    .map(|own| Some(own.1.at / 1_000_000 * 1_000_000))
                    .collect(),
                self.project.timezone,
            ),
            frame::text_column("step", spends().map(|own| &own.1.step)),
            frame::float_column("epsilon", spends().map(|own| own.1.cost.epsilon)),
            frame::float_column("delta", spends().map(|own| own.1.cost.delta)),
        ];
        [("budget", totals), ("releases", releases)]
            .into_iter()
            .map(|(title, columns)| {
                Ok(Section {
                    title: title.into(),
                    rows: DataFrame::new_infer_height(columns)?,
                })
            })
            .collect()
    }

    /// For `check`: what a private step would cost.
    pub(crate) fn price(&self, store: &Store, step: &Step) -> Result<Option<String>> {
        let Some(disclosure) = &step.properties.disclosure else {
            return Ok(None);
        };
        let left = |name: &&String| {
            let account = Account::open(&self.project, store, name)?;
            let (left, verdict) = (
                rounded(account.limit().0 - account.spent(None)),
                if account.affords(disclosure.cost) {
                    ""
                } else {
                    ", which is too little"
                },
            );
            Ok(format!("{name} has {left} left{verdict}"))
        };
        let left: Vec<String> = self
            .project
            .paid_route(step, disclosure)?
            .payers
            .iter()
            .map(left)
            .collect::<Result<_>>()?;
        Ok(Some(format!(
            "; on new data or parameters it costs epsilon {} and delta {:e}, and {}",
            disclosure.cost.epsilon,
            disclosure.cost.delta,
            words::list(left)
        )))
    }
}
