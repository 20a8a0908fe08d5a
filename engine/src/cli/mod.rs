//! The engine's commands.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tracing_appender::non_blocking::NonBlockingBuilder;

use crate::config::{Backend, Config, ConfigError, Overrides};
use crate::{fatal, node};

const LOG_LINES: usize = 8192;

#[derive(clap::Subcommand)]
pub enum EngineCommand {
    /// Run the engine. With no config it is embedded, and prints deliveries as JSON lines
    Serve {
        /// A TOML config file
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Check a config file without starting anything
    Check {
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
}

impl EngineCommand {
    pub fn run(self) -> ExitCode {
        let result = match self {
            EngineCommand::Serve { config, overrides } => serve(config.as_deref(), overrides),
            EngineCommand::Check { config } => check(&config),
        };
        let Err(error) = result else { return ExitCode::SUCCESS };
        eprintln!("corelane: {error:#}");
        ExitCode::from(if error.is::<ConfigError>() { 2 } else { 1 })
    }
}

fn serve(path: Option<&Path>, overrides: Overrides) -> anyhow::Result<()> {
    let config = Config::load(path, overrides)?;
    fatal::abort_on_panic();
    // Lines go through a bounded queue, so that a slow stderr never stalls a shard.
    let (lines, _flush) =
        NonBlockingBuilder::default().buffered_lines_limit(LOG_LINES).finish(std::io::stderr());
    let dropped_lines = lines.error_counter();
    let logger = tracing_subscriber::fmt().with_target(false).with_writer(lines).finish();
    tracing::subscriber::set_global_default(logger)?;
    node::run(config, dropped_lines)
}

fn check(path: &Path) -> anyhow::Result<()> {
    let config = Config::load(Some(path), Overrides::default())?;
    let backend = match config.backend {
        Backend::Embedded { .. } => "embedded",
        Backend::Cluster { .. } => "Kafka and MongoDB",
    };
    println!("{} is valid ({backend}, on {})", path.display(), config.listen);
    Ok(())
}
