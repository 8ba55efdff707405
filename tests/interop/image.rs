//! The Dockerfile, built by buildah.
//!
//! No registry is needed: the base images are stand-ins, made from this machine's files. The build stage compiles
//! kiteline from the image's own context, but in the dev profile and against the dependencies that are compiled here
//! already, so that the test does not cost a cold release build.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;
use xtask::process::{Job, Output, command};
use xtask::scratch::{self, TempDir};
use xtask::{repo_path, tools};

/// A setting of its own makes cargo compile kiteline afresh, beside the copy that is there.
const CARGO_CONFIG: &str = "[profile.dev.package.kiteline]\ncodegen-units = 17\nincremental = false\n";

/// Not all of /usr: the Dockerfile mounts a cache below /usr/local.
const TOOLCHAIN: &str = "/bin /lib /lib64 /usr/bin /usr/include /usr/lib /usr/lib64 /usr/libexec /etc/alternatives";
/// What else of a Debian system the Dockerfile reads.
const SYSTEM: &str = "/etc/os-release /etc/ssl/certs /usr/share/doc /var/lib/dpkg";

const CA_ROOTS: &str = "/etc/ssl/certs/ca-certificates.crt";
const LIBC_RECORD: &str = "var/lib/dpkg/status.d/libc6";

/// By default buildah raises these, which takes a privilege that the build has no need of.
const LIMITS: [&str; 2] = ["--ulimit=nproc=8192:8192", "--ulimit=nofile=4096:4096"];

async fn run(command: &mut Command) -> Output {
    Job::spawn(command).unwrap().output_within(Duration::from_secs(30 * 60)).await.unwrap()
}

/// buildah, with all its state in a temporary directory.
struct Buildah(TempDir);

impl Buildah {
    fn new() -> Self {
        let dir = scratch::dir("buildah").unwrap();
        fs::write(dir.path().join("policy.json"), r#"{"default": [{"type": "insecureAcceptAnything"}]}"#).unwrap();
        Self(dir)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = tools::BUILDAH.command().unwrap();
        command.env("CONTAINERS_HELPER_BINARY_DIR", tools::BUILDAH.path().unwrap().with_file_name("../lib/podman"));
        command.env("TMPDIR", self.0.path()).env("BUILDAH_ISOLATION", "chroot").arg("--storage-driver=vfs");
        command.arg("--root").arg(self.path("storage")).arg("--runroot").arg(self.path("run")).args(args);
        command
    }

    /// A subcommand that reads images, from local storage alone.
    fn with_images(&self, subcommand: &str) -> Command {
        let mut command = self.command([subcommand, "--pull=never", "--signature-policy"]);
        command.arg(self.path("policy.json")).args(LIMITS);
        command
    }

    /// Makes the image `localhost/<name>` from the directory `name`.
    async fn import(&self, name: &str, env: &[(&str, String)]) {
        let env: String = env.iter().map(|(name, value)| format!("ENV {name}={value:?}\n")).collect();
        let file = self.path(&format!("{name}.Dockerfile"));
        fs::write(&file, format!("FROM scratch\nCOPY . /\n{env}")).unwrap();
        run(self.with_images("build").args(["--tag", name, "--file"]).arg(file).arg(self.path(name))).await.ok();
    }

    /// A base image that borrows this machine's toolchain. Gives the flags that mount it.
    async fn stand_in_for_rust(&self) -> Vec<String> {
        let root = self.path("rust");
        for dir in [".cargo", "etc", "tmp", "usr"] {
            fs::create_dir_all(root.join(dir)).unwrap();
        }
        fs::write(root.join(".cargo/config.toml"), CARGO_CONFIG).unwrap();

        let metadata = run(command(env!("CARGO")).args(["metadata", "--no-deps", "--format-version=1"])).await.ok();
        let build_dir =
            serde_json::from_str::<Value>(&metadata).unwrap()["build_directory"].as_str().unwrap().to_owned();
        let home = |variable, default| {
            std::env::var(variable).unwrap_or(std::env::home_dir().unwrap().join(default).display().to_string())
        };
        let (cargo_home, rustup_home) = (home("CARGO_HOME", ".cargo"), home("RUSTUP_HOME", ".rustup"));

        let mut mounts =
            vec![format!("--volume={build_dir}:{build_dir}"), format!("--volume={cargo_home}:{cargo_home}")];
        for dir in TOOLCHAIN.split(' ').chain(SYSTEM.split(' ')).chain([&*rustup_home]) {
            match fs::read_link(dir) {
                Ok(target) => symlink(target, root.join(&dir[1..])).unwrap(),
                Err(_) if Path::new(dir).exists() => mounts.push(format!("--volume={dir}:{dir}:ro")),
                Err(_) => {}
            }
        }
        let env = [
            ("PATH", std::env::var("PATH").unwrap()),
            ("CARGO_HOME", cargo_home),
            ("RUSTUP_HOME", rustup_home),
            ("CARGO_BUILD_BUILD_DIR", build_dir),
            ("CARGO_NET_OFFLINE", "true".into()),
        ];
        self.import("rust", &env).await;
        mounts
    }

    /// A base image with what the Dockerfile asks of a runtime image, and nothing else: glibc, libgcc and CA roots.
    async fn stand_in_for_runtime(&self) {
        let promised = ["ld-linux", "libc.so", "libm.so", "libdl.so", "libpthread.so", "librt.so", "libgcc_s.so"];
        let linked = run(command("ldd").arg(env!("CARGO_BIN_EXE_kiteline"))).await.ok();
        let libraries = linked.split_whitespace().filter(|word| word.starts_with('/'));
        let libraries = libraries.filter(|path| promised.iter().any(|name| path.contains(name)));
        for file in libraries.chain([CA_ROOTS]) {
            let copy = self.path("runtime").join(&file[1..]);
            fs::create_dir_all(copy.parent().unwrap()).unwrap();
            fs::copy(file, copy).unwrap();
        }
        self.import("runtime", &[]).await;
    }

    /// Asserts that kiteline runs in the image, without root or a shell. Gives the image's root directory.
    async fn check_image(&self, tag: &str) -> PathBuf {
        let name = format!("localhost/{tag}");
        let image = run(&mut self.command(["inspect", "--type=image", &name])).await.ok();
        let config = &serde_json::from_str::<Value>(&image).unwrap()["OCIv1"]["config"];
        assert_eq!(config["User"], "65532:65532");
        assert_eq!(config["Cmd"][0], "operator");

        run(self.with_images("from").args(["--name", tag, &name])).await.ok();
        let inside = async |args: [&str; 2]| run(self.command(["run", tag, "--"]).args(args)).await;
        let crds = inside([config["Entrypoint"][0].as_str().unwrap(), "crds"]).await.ok();
        assert!(crds.contains("name: buildrequests.kiteline.dev"), "{crds}");
        inside(["/bin/sh", "--help"]).await.failed();

        let root = PathBuf::from(run(&mut self.command(["mount", tag])).await.ok().trim());
        assert!(fs::read_to_string(root.join(&CA_ROOTS[1..])).unwrap().contains("BEGIN CERTIFICATE"));
        root
    }
}

#[tokio::test]
async fn the_dockerfile_builds_an_image_whose_binary_runs_without_root_or_a_shell() {
    let buildah = Buildah::new();
    let toolchain = buildah.stand_in_for_rust().await;
    buildah.stand_in_for_runtime().await;

    // With new times, or cargo would find the last run's build fresh.
    let copy = r#"mkdir "$0" && tar -c --exclude=target --exclude=.git . | tar -xm -C "$0""#;
    run(command("sh").args(["-c", copy]).arg(buildah.path("context")).current_dir(repo_path(""))).await.ok();

    let build = async |tag: &str, arguments: &[&str]| {
        let arguments = ["BUILD_IMAGE=localhost/rust", "FEATURES=", "CARGO_FLAGS="].iter().chain(arguments);
        let mut build = buildah.with_images("build");
        build.args(arguments.map(|argument| format!("--build-arg={argument}"))).args(&toolchain);
        let built = run(build.args(["--tag", tag]).arg(buildah.path("context"))).await;
        let log = format!("{}{}", built.stdout, built.stderr);
        built.ok();
        log
    };

    let log = build("on-scratch", &[]).await;
    assert!(log.contains(concat!("Compiling kiteline v", env!("CARGO_PKG_VERSION"), " (/src)")), "{log}");
    let root = buildah.check_image("on-scratch").await;
    assert!(root.join(LIBC_RECORD).exists());

    build("on-a-base", &["RUNTIME_IMAGE=localhost/runtime"]).await;
    let root = buildah.check_image("on-a-base").await;
    assert!(!root.join(LIBC_RECORD).exists(), "the build image's files were laid over the base's own");
}
