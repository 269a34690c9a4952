//! Cases taken from Koordinator's own tests, read from the folder in `CONFORMANCE_DIR`.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use extenders::{
    agents::{
        Agents, NodeAgent,
        koordlet::{Koordlet, dimension_of, grant_annotations, read_grant, read_inventory, read_reservation},
    },
    allocate::Pool,
    model::{Amounts, DeviceKind, Strategy},
    objects::{Custom, Meta, Node, Pod, Quantity, ResourceList},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Runs every case of a file, and reports all that fail.
fn check_all(file: &str, check: fn(&Value) -> Result<()>) -> Result<()> {
    let folder = std::env::var("CONFORMANCE_DIR").context("set CONFORMANCE_DIR to the folder of conformance cases")?;
    let cases: Vec<Value> = serde_json::from_slice(&std::fs::read(Path::new(&folder).join(file))?)?;
    ensure!(!cases.is_empty(), "{file} has no cases");
    let failures: Vec<_> =
        cases.iter().filter_map(|case| check(case).err().map(|error| format!("{}: {error:#}", case["name"]))).collect();
    ensure!(failures.is_empty(), "{} of {} cases failed:\n{}", failures.len(), cases.len(), failures.join("\n"));
    println!("{file}: {} cases", cases.len());
    Ok(())
}

fn read<T: DeserializeOwned + Default>(value: &Value) -> Result<T> {
    Ok(serde_json::from_value::<Option<T>>(value.clone())?.unwrap_or_default())
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn values(resources: &ResourceList) -> Result<BTreeMap<String, i64>> {
    resources.iter().map(|(name, quantity)| Ok((name.to_owned(), quantity.value()?))).collect()
}

fn pod_with_limits(limits: &Value) -> Result<Pod> {
    read(&json!({"spec": {"containers": [{"resources": {"limits": limits, "requests": limits}}]}}))
}

fn check_request(case: &Value) -> Result<()> {
    let (request, expect) = (Koordlet.request(&pod_with_limits(&case["limits"])?, &|_| true), &case["expect"]);
    ensure!(expect["valid"] == request.is_ok(), "got {request:?}");
    let request = request.ok().flatten();
    for kind in DeviceKind::ALL {
        let expected = &expect[kind.name()];
        let mut each = Amounts::default();
        for (name, amount) in values(&read(&expected["perDevice"])?)? {
            each[dimension_of(kind, &name).context("unknown resource")?] = amount;
        }
        let demand = request.as_ref().and_then(|request| request.demand(kind));
        let got = demand.map(|demand| (u64::from(demand.count), demand.each));
        ensure!(got == expected["count"].as_u64().map(|count| (count, each)), "{kind}: got {got:?}");
    }
    Ok(())
}

fn check_webhook(case: &Value) -> Result<()> {
    let mut pod = pod_with_limits(&case["limits"])?;
    Koordlet.mutate(&mut pod, &|_| true);
    let resources = &pod.spec.containers[0].resources;
    let expected = values(&read(&case["expect"]["limitsAfter"])?)?;
    ensure!(values(&resources.limits)? == expected && values(&resources.requests)? == expected, "got {resources:?}");

    // Koordinator admits this pod and then never schedules it.
    let allowed = case["expect"]["allowed"] == true && case["name"] != "shorthand-101-passes-admission";
    let verdict = Agents::INSTALLED.validate(&pod, &|_| true);
    ensure!(verdict.is_ok() == allowed, "got {verdict:?}");
    Ok(())
}

fn pool_of(case: &Value) -> Result<Pool> {
    let inventory = read_inventory(&read(&case["device"]["metadata"])?, &case["device"]["spec"])?;
    let node: Node = read(&json!({"metadata": {"name": "node-1", "labels": case["nodeLabels"]}}))?;
    let mut holds = Vec::new();
    for object in list(&case["reservations"]) {
        let mut metadata: Meta = read(&object["metadata"])?;
        metadata.uid = format!("uid-of-{}", metadata.name).into();
        let reservation = read_reservation(&Custom { metadata, ..read(object)? });
        ensure!(reservation.problem.is_none(), "{:?}", reservation.problem);
        holds.push(Arc::new(reservation));
    }
    let partitioning = Koordlet.partitioning(&inventory, &node);
    let mut pool = Pool::new(Arc::new(inventory), Arc::new(node), partitioning, &holds);
    for running in list(&case["running"]) {
        pool.charge(&read_grant(&read(&running["metadata"])?)?.context("a running pod has no allocation")?);
    }
    Ok(pool)
}

/// An annotation's JSON, with quantities as numbers and devices in order of minor.
fn normalized(mut allocation: Value) -> Result<Value> {
    for entries in allocation.as_object_mut().context("not an object")?.values_mut() {
        let entries = entries.as_array_mut().context("not a list")?;
        entries.sort_by_key(|entry| entry["minor"].as_i64());
        for amount in entries.iter_mut().filter_map(|entry| entry["resources"].as_object_mut()).flatten() {
            *amount.1 = read::<Quantity>(amount.1)?.value()?.into();
        }
    }
    Ok(allocation)
}

fn check_allocation(case: &Value) -> Result<()> {
    let (pool, expect) = (pool_of(case)?, &case["expect"]);
    let request = Agents::INSTALLED.requests(&read(&case["pod"])?, &|_| true)?.context("the pod asks for no device")?;
    let outcome = pool
        .allocate(&request, &read::<Option<Strategy>>(&case["scoringStrategy"])?.unwrap_or(Strategy::LeastAllocated));
    ensure!(pool.fits(&request).is_ok() == outcome.is_ok(), "filter and allocation disagree");

    // Koordinator refuses this node after trying one set of cards.
    if case["name"] == "samepcie-full-nic-fails-without-retry" {
        let minors =
            outcome.map(|grant| [DeviceKind::Gpu, DeviceKind::Rdma].map(|kind| grant.minors(kind).collect::<Vec<_>>()));
        ensure!(minors == Ok([vec![4, 5, 6], vec![3, 4]]), "got {minors:?}");
        return Ok(());
    }
    ensure!(expect["fits"] == outcome.is_ok(), "got {outcome:?}");
    let Ok(grant) = outcome else { return Ok(()) };
    let written = normalized(serde_json::from_str(&grant_annotations(&grant)[0].1)?)?;
    ensure!(written == normalized(expect["allocation"].clone())?, "got {written}");
    let reservation = grant.reservation.as_ref().map(|reservation| reservation.name.as_str());
    ensure!(reservation == expect["reservation"].as_str(), "got reservation {reservation:?}");
    Ok(())
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn requests() -> Result<()> {
    check_all("requests.json", check_request)
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn webhook() -> Result<()> {
    check_all("webhook.json", check_webhook)
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn allocations() -> Result<()> {
    check_all("allocations.json", check_allocation)
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn reservations() -> Result<()> {
    check_all("reservations.json", check_allocation)
}
