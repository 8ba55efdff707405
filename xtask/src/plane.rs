//! A Kubernetes control plane on loopback: etcd and kube-apiserver, with RBAC. There is no kubelet, so no Pod runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::audit::{self, Call};
use crate::cluster::{Cluster, documents};
use crate::port::Port;
use crate::process::{self, Process, remove_variables};
use crate::scratch::{self, TempDir};
use crate::{log_file, random_secret, repo_path, tools};

/// Trades memory for the processor time that Go's collector takes while a server starts.
fn lazy_gc() -> Option<(&'static str, &'static str)> {
    std::env::var_os("GOGC").is_none().then_some(("GOGC", "200"))
}

const CONTROLLERS: &str =
    "garbage-collector-controller,namespace-controller,serviceaccount-controller,clusterrole-aggregation-controller";

/// A user with a token of its own, and no rights until a test grants some.
pub struct User {
    /// Its context in the administrator's kubeconfig.
    pub context: &'static str,
    pub name: &'static str,
    pub group: &'static str,
}

pub const USERS: [User; 3] = [
    User { context: "alice", name: "alice@example.com", group: "sre" },
    User { context: "bob", name: "bob@example.com", group: "sre" },
    User { context: "carol", name: "carol@example.com", group: "dev" },
];

/// A running control plane. Dropping it stops it and removes its files.
pub struct Plane {
    // Fields drop in order: the servers must stop before their directory goes.
    controller_manager: Mutex<Option<Process>>,
    apiserver: Mutex<Option<Arc<Process>>>,
    etcd: Mutex<Process>,
    etcd_ports: [Port; 2],
    port: Port,
    admin_token: String,
    kubeconfig: PathBuf,
    audit_from: AtomicU64,
    dir: TempDir,
}

impl Plane {
    /// Starts an empty cluster. Tests that can share one take it from [`crate::pool`], which is much cheaper.
    pub async fn start() -> Result<Self> {
        let dir = scratch::dir("plane")?;
        let etcd_ports = [Port::claim()?, Port::claim()?];
        let etcd = start_etcd(dir.path(), &etcd_ports).await?;

        let token = random_secret()?;
        let users = USERS.map(|User { context, name, group }| format!("{token}-{context},{name},{context},{group}\n"));
        fs::write(dir.path().join("tokens.csv"), format!("{token},admin,admin,system:masters\n{}", users.concat()))?;
        fs::write(dir.path().join("audit.yaml"), audit::POLICY)?;
        let plane = Self {
            controller_manager: Mutex::default(),
            apiserver: Mutex::default(),
            etcd: Mutex::new(etcd),
            etcd_ports,
            port: Port::claim()?,
            admin_token: token,
            kubeconfig: dir.path().join("kubeconfig"),
            audit_from: AtomicU64::new(0),
            dir,
        };
        plane.write_kubeconfig(&plane.kubeconfig, "default", &plane.admin_token)?;
        plane.start_apiserver().await?;
        Ok(plane)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The apiserver's self-signed certificate.
    pub(crate) fn certificate(&self) -> PathBuf {
        self.dir.path().join("certs/apiserver.crt")
    }

    /// The administrator's kubeconfig, with another default namespace.
    pub(crate) fn kubeconfig_in(&self, namespace: &str) -> Result<PathBuf> {
        let path = self.dir.path().join(format!("{namespace}.kubeconfig"));
        self.write_kubeconfig(&path, namespace, &self.admin_token)?;
        Ok(path)
    }

    /// A new client with the administrator's rights.
    pub async fn admin(&self) -> Result<Cluster> {
        Cluster::connect(&self.kubeconfig).await
    }

    /// A kubeconfig that holds a real token of this service account, and defaults to its namespace.
    pub async fn kubeconfig_of(&self, namespace: &str, account: &str) -> Result<PathBuf> {
        let token = self.admin().await?.token(namespace, account).await?;
        let path = self.dir.path().join(format!("{namespace}.{account}.kubeconfig"));
        self.write_kubeconfig(&path, namespace, &token)?;
        Ok(path)
    }

    /// Applies `crds/` and waits until its kinds are served.
    pub async fn install_crds(&self) -> Result<()> {
        self.admin().await?.install_crds(&committed_crds()?).await
    }

    /// The real kubectl, as the administrator.
    pub fn kubectl(&self) -> Result<Command> {
        Ok(self.command(tools::KUBECTL.path()?))
    }

    /// The real Helm, as the administrator.
    pub fn helm(&self) -> Result<Command> {
        Ok(self.command(tools::HELM.path()?))
    }

    /// A [`process::command`] that sees this cluster and nothing of the user's own kubectl or Helm setup.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = process::command(program.as_ref());
        remove_variables(&mut command, &["HELM_", "KUBERNETES_", "KUBECTL_"]);
        for variable in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(variable, self.dir.path().join(variable));
        }
        command.env("KUBERC", "off").env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Kills the apiserver. etcd keeps the cluster's state.
    pub fn stop_apiserver(&self) {
        self.apiserver.lock().take();
    }

    /// Starts the apiserver on its old port, unless it runs, and waits until it is ready.
    pub async fn start_apiserver(&self) -> Result<()> {
        if self.apiserver.lock().as_ref().is_some_and(|process| process.status().is_none()) {
            return Ok(());
        }
        let mut command = tools::APISERVER.command()?;
        remove_variables(&mut command, &["KUBERNETES_"]);
        command.current_dir(&self.dir).envs(lazy_gc()).args([
            &format!("--etcd-servers={}", self.etcd_ports[0].url()),
            &format!("--secure-port={}", self.port.number()),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            // As on OpenShift, the strictest common setting: an owner reference needs rights on the owner.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            // The apiserver makes this key for TLS before it reads these flags. Reusing it saves making a second one.
            "--service-account-key-file=certs/apiserver.key",
            "--service-account-signing-key-file=certs/apiserver.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--audit-policy-file=audit.yaml",
            "--audit-log-path=audit.log",
            "--audit-log-maxsize=100000",
            "--enable-priority-and-fairness=false",
            "--profiling=false",
        ]);
        let process = Arc::new(Process::spawn(&mut command, &self.dir.path().join("apiserver.log"))?);
        *self.apiserver.lock() = Some(process.clone());
        process.ready("kube-apiserver", || async { self.is_ready().await }).await
    }

    pub async fn restart_apiserver(&self) -> Result<()> {
        self.stop_apiserver();
        self.start_apiserver().await
    }

    /// Copies etcd's data, for [`Self::restore_etcd`].
    pub fn back_up_etcd(&self) -> Result<()> {
        let etcd = self.etcd.lock();
        etcd.signal("STOP")?;
        let copied = self.copy("etcd", "etcd-backup");
        etcd.signal("CONT")?;
        copied
    }

    fn copy(&self, from: &str, to: &str) -> Result<()> {
        let copied = Command::new("cp").current_dir(&self.dir).args(["-pR", from, to]).status()?;
        anyhow::ensure!(copied.success(), "cannot copy etcd's data");
        Ok(())
    }

    /// Takes the cluster back to the backup, resource versions included, and restarts the apiserver.
    pub async fn restore_etcd(&self) -> Result<()> {
        self.stop_apiserver();
        self.etcd.lock().kill();
        let dir = self.dir.path();
        fs::remove_dir_all(dir.join("etcd"))?;
        self.copy("etcd-backup", "etcd")?;
        let etcd = start_etcd(dir, &self.etcd_ports).await?;
        *self.etcd.lock() = etcd;
        self.start_apiserver().await
    }

    /// Turns on garbage collection, namespace deletion, default service accounts and role aggregation.
    pub fn start_controller_manager(&self) -> Result<()> {
        let mut command = tools::CONTROLLER_MANAGER.command()?;
        command.envs(lazy_gc()).arg("--kubeconfig").arg(&self.kubeconfig);
        command.args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--controllers", CONTROLLERS]);
        let process = Process::spawn(&mut command, &self.dir.path().join("controller-manager.log"))?;
        *self.controller_manager.lock() = Some(process);
        Ok(())
    }

    pub fn stop_controller_manager(&self) {
        self.controller_manager.lock().take();
    }

    /// The requests of service accounts, such as the operator's, since the start or [`Self::forget_calls`].
    pub fn calls(&self) -> Result<Vec<Call>> {
        audit::parse(&log_file::read_from(&self.audit_log(), self.audit_from.load(Ordering::Relaxed))?)
    }

    pub fn forget_calls(&self) -> Result<()> {
        let from = self.audit_from.load(Ordering::Relaxed);
        let whole_lines = log_file::read_from(&self.audit_log(), from)?.rfind('\n').map_or(0, |end| end + 1);
        self.audit_from.store(from + whole_lines as u64, Ordering::Relaxed);
        Ok(())
    }

    fn audit_log(&self) -> PathBuf {
        self.dir.path().join("audit.log")
    }

    async fn is_ready(&self) -> bool {
        // No client can be made until the apiserver has written its certificate.
        let Ok(admin) = self.admin().await else { return false };
        admin.is_ready().await && matches!(admin.get("", "ns", "default").await, Ok(Some(_)))
    }

    fn write_kubeconfig(&self, path: &Path, namespace: &str, token: &str) -> Result<()> {
        let cluster = json!({
            "server": format!("https://{}", self.port.address()),
            "certificate-authority": self.certificate(),
        });
        let others = USERS.iter().filter(|_| token == self.admin_token);
        let tokens = others.map(|user| (user.context, format!("{token}-{}", user.context)));
        let entries = |(name, token): (&str, String)| {
            let context = json!({"cluster": "test-env", "user": name, "namespace": namespace});
            (json!({"name": name, "user": {"token": token}}), json!({"name": name, "context": context}))
        };
        let (users, contexts): (Vec<_>, Vec<_>) =
            [("test-env", token.to_owned())].into_iter().chain(tokens).map(entries).unzip();
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test-env",
            "clusters": [{"name": "test-env", "cluster": cluster}],
            "users": users,
            "contexts": contexts,
        });
        // Whole or not at all, and readable by its owner alone, as Helm wants it.
        let file = tempfile::NamedTempFile::new_in(&self.dir)?;
        fs::write(&file, format!("{config:#}"))?;
        file.persist(path)?;
        Ok(())
    }
}

async fn start_etcd(dir: &Path, ports: &[Port; 2]) -> Result<Process> {
    let [client, peer] = ports.each_ref().map(Port::url);
    let mut etcd = tools::ETCD.command()?;
    etcd.current_dir(dir).env("ETCD_UNSUPPORTED_ARCH", "arm64").args([
        "--data-dir=etcd",
        "--unsafe-no-fsync",
        "--quota-backend-bytes=8589934592",
        &format!("--listen-client-urls={client}"),
        &format!("--advertise-client-urls={client}"),
        &format!("--listen-peer-urls={peer}"),
        &format!("--initial-advertise-peer-urls={peer}"),
        &format!("--initial-cluster=default={peer}"),
    ]);
    let etcd = Process::spawn(&mut etcd, &dir.join("etcd.log"))?;
    etcd.ready_at("etcd", &format!("{client}/health")).await?;
    Ok(etcd)
}

/// The definitions in `crds/`.
pub fn committed_crds() -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for entry in fs::read_dir(repo_path("crds"))? {
        crds.extend(documents(&fs::read_to_string(entry?.path())?)?);
    }
    crds.retain(|document| document["kind"] == "CustomResourceDefinition");
    Ok(crds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::Job;
    use crate::wait;

    #[tokio::test]
    async fn enforces_rbac_audits_accounts_and_keeps_its_state_over_a_restart() {
        let plane = Plane::start().await.unwrap();
        let admin = plane.admin().await.unwrap();
        let objects = "
{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/hold]}}";
        for object in documents(objects).unwrap() {
            admin.apply("team", &object).await.unwrap();
        }
        let nobody = Cluster::connect(&plane.kubeconfig_of("team", "nobody").await.unwrap()).await.unwrap();

        plane.restart_apiserver().await.unwrap();

        let listed = Job::spawn(plane.kubectl().unwrap().args(["get", "configmaps", "-n", "team"])).unwrap().await;
        assert!(listed.ok().contains("held"));
        nobody.delete("team", "cm", "held").await.unwrap_err();
        wait::until("the audit log", async || !plane.calls().unwrap().is_empty()).await;
        let [call] = &plane.calls().unwrap()[..] else { panic!("{:?}", plane.calls()) };
        assert!(call.is_write() && call.forbidden && call.resource == "configmaps", "{call:?}");
        plane.forget_calls().unwrap();
        assert_eq!(plane.calls().unwrap(), []);

        admin.purge_namespace("team").await.unwrap();
        assert_eq!(admin.get("team", "cm", "held").await.unwrap(), None);
        assert_eq!(admin.get("", "ns", "team").await.unwrap(), None);

        plane.start_controller_manager().unwrap();
        wait::until("a default account", async || admin.get("default", "sa", "default").await.unwrap().is_some()).await;
    }
}
