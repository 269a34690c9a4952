//! Settings that are valid, but probably not what their author wants.

use crate::{
    extender::{Extender, Remote},
    settings::{AdmissionEndpoint, Config},
};

impl Config {
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.listen.ip().to_canonical().is_loopback() && self.auth.token.is_none() {
            warnings.push(format!(
                "listen is {} but there is no token, so only loopback callers are served; set auth.tokenFile",
                self.listen
            ));
        }
        match &self.admission {
            None if !self.volcano.sends_bind_task && self.has_commit_work() => warnings.push(
                "Volcano has no way to commit, so its device pods are refused; set admission, or \
                 volcano.sendsBindTask for a PR 2683 build (kube-scheduler needs neither)"
                    .into(),
            ),
            Some(admission)
                if matches!(admission.endpoint, AdmissionEndpoint::Service { .. })
                    && admission.listen.ip().is_loopback() =>
            {
                warnings.push(format!(
                    "admission.service cannot reach admission.listen on {}; listen on the pod's address",
                    admission.listen
                ));
            }
            _ => {}
        }
        if self.extenders.is_empty() {
            warnings.push("there are no extenders, so every pod passes on every node".into());
        }
        for (extender, remote) in self.remotes() {
            let problems = self.remote_problems(extender, remote);
            warnings.extend(problems.into_iter().map(|problem| format!("{} {problem}", extender.name)));
        }
        warnings
    }

    fn has_commit_work(&self) -> bool {
        self.extenders.iter().any(|extender| extender.remote().is_none_or(Remote::binds))
    }

    fn remote_problems(&self, extender: &Extender, remote: &Remote) -> Vec<String> {
        let mut problems = Vec::new();
        if remote.verbs.is_empty() {
            problems.push("has no verbs, so it is never called".into());
        }
        if remote.binds() && extender.managed_resources.is_empty() {
            problems.push(
                "has a bind verb but no managedResources; the Binding gate sees only pods that request a named \
                 extended resource, so under stock Volcano other pods are bound without it"
                    .into(),
            );
        }
        if remote.tls.insecure && extender.name.starts_with("https:") {
            problems.push("is called without verifying its certificate; set tlsConfig.caFile instead".into());
        }
        let hosting = self.hosting();
        for resource in extender.managed_resources.iter().filter(|resource| hosting.hosts(resource)) {
            problems.push(format!(
                "and a hosted extender both manage {resource}; if both allocate it, leave it out of the hosted \
                 one's managedResources"
            ));
        }
        problems
    }
}
