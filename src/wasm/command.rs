//! Runs the command line as WebAssembly under Node.js. Files, standard streams and environment variables are reached
//! through an object that the JavaScript side passes in.

use std::io;

use wasm_bindgen::prelude::*;

use crate::system::{Channel, FileLock, System};
use crate::yaml::MAX_BYTES;

#[wasm_bindgen]
extern "C" {
    /// The JavaScript object that does the I/O. It is implemented in `npm/system.ts`.
    pub type NodeSystem;

    #[wasm_bindgen(method, catch, js_name = read)]
    fn js_read(this: &NodeSystem, path: Option<&str>, limit: usize) -> Result<Vec<u8>, Failure>;
    #[wasm_bindgen(method, catch, js_name = list)]
    fn js_list(this: &NodeSystem, path: &str) -> Result<Option<Vec<String>>, Failure>;
    #[wasm_bindgen(method, catch, js_name = realPath)]
    fn js_real_path(this: &NodeSystem, path: &str) -> Result<String, Failure>;
    #[wasm_bindgen(method, catch, js_name = lockFile)]
    fn js_lock_file(this: &NodeSystem, path: &str) -> Result<(), Failure>;
    #[wasm_bindgen(method, catch, js_name = writeToStderrOf)]
    fn js_write_to_stderr_of(this: &NodeSystem, process: u32, bytes: &[u8]) -> Result<(), Failure>;
    #[wasm_bindgen(method, catch, js_name = replace)]
    fn js_replace(this: &NodeSystem, path: &str, contents: &[u8]) -> Result<(), Failure>;
    #[wasm_bindgen(method, catch, js_name = write)]
    fn js_write(this: &NodeSystem, channel: u8, bytes: &[u8]) -> Result<(), Failure>;
    #[wasm_bindgen(method, js_name = isTerminal)]
    fn js_is_terminal(this: &NodeSystem, channel: u8) -> bool;
    #[wasm_bindgen(method, js_name = variable)]
    fn js_variable(this: &NodeSystem, name: &str) -> Option<String>;

    /// An error that Node threw.
    type Failure;

    #[wasm_bindgen(method, getter)]
    fn code(this: &Failure) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn message(this: &Failure) -> String;
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        let kind = if failure.code().as_deref() == Some("ENOENT") {
            io::ErrorKind::NotFound
        } else {
            io::ErrorKind::Other
        };
        Self::new(kind, failure.message())
    }
}

impl System for NodeSystem {
    fn read(&self, path: Option<&str>) -> io::Result<Vec<u8>> {
        Ok(self.js_read(path, MAX_BYTES)?)
    }

    fn list(&self, path: &str) -> io::Result<Option<Vec<String>>> {
        Ok(self.js_list(path)?)
    }

    fn real_path(&self, path: &str) -> io::Result<String> {
        Ok(self.js_real_path(path)?)
    }

    /// Takes the lock on a file. Under Node the lock is held until the process exits, so dropping the returned value
    /// does nothing.
    fn lock_file(&self, path: &str) -> io::Result<FileLock> {
        self.js_lock_file(path)?;
        Ok(Box::new(()))
    }

    fn write_to_stderr_of(&self, process: u32, bytes: &[u8]) -> io::Result<()> {
        Ok(self.js_write_to_stderr_of(process, bytes)?)
    }

    fn replace(&self, path: &str, contents: &[u8]) -> io::Result<()> {
        Ok(self.js_replace(path, contents)?)
    }

    fn write(&self, channel: Channel, bytes: &[u8]) -> io::Result<()> {
        Ok(self.js_write(channel as u8, bytes)?)
    }

    fn is_terminal(&self, channel: Channel) -> bool {
        self.js_is_terminal(channel as u8)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.js_variable(name)
    }
}

/// Runs a command line, and returns its exit code.
#[cfg_attr(feature = "node-command", wasm_bindgen)]
pub fn run(system: &NodeSystem, words: Vec<String>) -> u8 {
    crate::cli::run(system, &words)
}
