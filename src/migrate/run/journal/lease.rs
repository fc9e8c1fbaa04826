//! Keeps two runs, on whatever machines, from carrying out one migration.
//!
//! The run that is at work writes its name on the migration's first Secret, and a new count beside that every two
//! seconds. Another run takes over only once the count has stood still for a while, so no clocks are compared.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::in_use;
use crate::cluster::{ApiError, Cluster, Write};
use crate::migrate::run::objects::as_the_migration;
use crate::problem::{Error, Result};
use crate::system::file_lock::LockedSidecar;

/// Its value is `NAME COUNT`.
pub const HOLDER: &str = "selector-guard.dev/holder";
const HEARTBEAT: Duration = Duration::from_secs(2);
const GIVEN_UP_AFTER: Duration = Duration::from_secs(15);

/// One run's name. The run holds a lock on a file of that name, so that on the same machine its death shows at once.
pub struct Holder {
    pub name: String,
    _alive: Option<LockedSidecar>,
}

impl Holder {
    pub fn new() -> Result<Self> {
        let number = getrandom::u64()
            .map_err(|error| Error::new(format!("there is no source of randomness: {error}")))?;
        let name = format!("{number:016x}");
        Ok(Self { _alive: LockedSidecar::beside(&file_of(&name), false).ok().flatten(), name })
    }
}

fn file_of(name: &str) -> std::path::PathBuf {
    std::env::temp_dir()
        .join(format!("selector-guard-run-{}", name.replace(|letter: char| !letter.is_ascii_hexdigit(), "")))
}

/// The Secret that has the holder's name.
#[derive(Clone)]
pub struct Head {
    pub cluster: Cluster,
    pub collection: String,
    pub name: String,
    pub place: String,
}

impl Head {
    fn read(&self) -> Result<Value> {
        self.cluster.get(&format!("{}/{}", self.collection, self.name))?.ok_or_else(|| in_use(&self.place))
    }

    /// Returns the Secret once nobody holds it.
    pub fn await_release(&self) -> Result<Value> {
        let (first, start) = (self.read()?, Instant::now());
        let Some(holder) = holder_of(&first) else { return Ok(first) };
        let has_died_here = LockedSidecar::was_left_behind(&file_of(holder));
        while !has_died_here && start.elapsed() < GIVEN_UP_AFTER {
            std::thread::sleep(HEARTBEAT / 4);
            if self.read()?["metadata"]["annotations"][HOLDER] != first["metadata"]["annotations"][HOLDER] {
                return Err(in_use(&self.place));
            }
        }
        Ok(first)
    }

    /// Fails with a 409 if the Secret has changed since it was `seen`.
    pub fn annotate(&self, seen: &Value, annotations: &Value) -> std::result::Result<Value, ApiError> {
        let patch = json!({"metadata": {"resourceVersion": seen["metadata"]["resourceVersion"], "annotations": annotations}});
        self.cluster.write(&self.collection, Write::MergePatch(&self.name, &patch), as_the_migration(false))
    }
}

fn holder_of(secret: &Value) -> Option<&str> {
    secret["metadata"]["annotations"][HOLDER].as_str()?.split(' ').next()
}

pub struct Lease {
    shared: Arc<Shared>,
    heartbeat: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    head: Head,
    holder: Holder,
    /// The Secret as it was last seen.
    seen: Mutex<Value>,
}

impl Lease {
    /// `secret` has the holder's name already.
    pub fn keep(head: Head, holder: Holder, secret: Value) -> Self {
        let shared = Arc::new(Shared { head, holder, seen: Mutex::new(secret) });
        let ((stop, stopped), beating) = (mpsc::channel(), shared.clone());
        let heartbeat = std::thread::spawn(move || {
            let mut count = 0_u64;
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                count += 1;
                // If the lease is lost, the next step finds that out before it acts.
                let _ = beating.annotate(&json!({HOLDER: format!("{} {count}", beating.holder.name)}));
            }
        });
        Self { shared, heartbeat: Some((stop, heartbeat)) }
    }

    /// Fails if another run has taken over.
    pub fn annotate(&self, annotations: &Value) -> Result<()> {
        self.shared.annotate(annotations)
    }
}

impl Shared {
    fn annotate(&self, annotations: &Value) -> Result<()> {
        let mut seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            if holder_of(&seen) != Some(&self.holder.name) {
                return Err(in_use(&self.head.place));
            }
            match self.head.annotate(&seen, annotations) {
                Ok(secret) => break *seen = secret,
                Err(ApiError { status: Some(409), .. }) => *seen = self.head.read()?,
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(())
    }
}

impl Drop for Lease {
    /// Lets the next run begin at once.
    fn drop(&mut self) {
        if let Some((stop, heartbeat)) = self.heartbeat.take() {
            drop(stop);
            let _ = heartbeat.join();
        }
        let _ = self.annotate(&json!({HOLDER: null}));
    }
}
