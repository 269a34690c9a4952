//! A user with only the right to create and patch pods, who keeps costly ones pending. None of them can fit.

use harness::api::Api;
use harness::hostile::filling_annotations;
use harness::prelude::*;

pub struct Tenant(Api);

fn hostile(kind: &str) -> Pod {
    pod(format!("{kind}-{:08x}", rand::random::<u32>())).labelled("hostile", "yes")
}

impl Tenant {
    /// Before the gateway is installed, while nothing refuses a pod that is past its limits.
    pub async fn move_in(api: Api) -> Self {
        let create = async || api.try_create(hostile("wide").with_containers(3000)).await;
        eventually("the tenant may create pods", create).await;
        api.create(hostile("wide").with_containers(3000).in_group("missing")).await;
        Self(api)
    }

    pub async fn submit_more(&self) {
        let api = &self.0;
        let create =
            async |pod: Pod| eventually("a hostile pod is created", async || api.try_create(pod.clone()).await).await;
        create(hostile("choosy").gib(1).with_affinity_terms(4000, rand::random::<u16>().into())).await;
        let full = create(hostile("full").gib(17)).await;
        let fill =
            async || api.try_patch(&pod_path(name(&full)), &filling_annotations(&api.pod(name(&full)).await)).await;
        eventually("its annotations are full", fill).await;
    }

    pub async fn move_out(self) {
        self.0.delete(&format!("{PODS}?labelSelector=hostile")).await;
    }
}
