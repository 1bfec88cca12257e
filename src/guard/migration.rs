//! Brings the lines of a run from an earlier version of the format to the present one.

use serde_json::{Value, json};

/// Moves the key `old` of `object` to `new`, if it is there.
fn rename(object: &mut Value, old: &str, new: &str) {
    if let Some(value) = object.as_object_mut().and_then(|object| object.remove(old)) {
        object[new] = value;
    }
}

/// `None` for a line that is not of version 1.
pub fn from_version_1(line: &mut Value) -> Option<()> {
    if let Some(seek) = line.get_mut("committing") {
        rename(seek, "incarnations", "unique_ids");
    }
    let Some(approved) = line.get_mut("approved") else { return Some(()) };
    let mut plan = approved.get_mut("plan")?.take();
    approved["cluster"] = plan.get_mut("site")?.take();
    rename(&mut approved["cluster"], "cluster", "id");
    approved["command"] = plan["command"].take();

    // It has no obstacles, since the plan was approved.
    let finding = |text: &Value| json!({"severity": "warning", "code": "other", "text": text});
    plan["findings"] = plan["warnings"].as_array()?.iter().map(finding).collect();
    let fact = |pair: &Value| json!({"label": pair[0], "text": pair[1]});
    plan["facts"] = plan["facts"].as_array()?.iter().map(fact).collect();
    rename(&mut plan, "listings", "tables");
    rename(&mut plan, "way_back", "rollback");
    plan["loses_data"] = (plan["work"]["kind"] == "slot").into();
    plan["operation"] = operation(plan["work"].take())?;
    approved["plan"] = plan;
    Some(())
}

fn operation(mut work: Value) -> Option<Value> {
    let action = |capability, details, payload| {
        Some(
            json!({"kind": "action", "capability": capability, "details": details, "payload": payload}),
        )
    };
    let fields =
        |names: &[&str]| Value::from_iter(names.iter().map(|name| (*name, work[name].clone())));
    match work["kind"].as_str()? {
        "restart" => {
            return action("restart-connector", fields(&["connector", "tasks"]), json!({}));
        }
        "reshard" if work["steps"].is_array() => {
            return action("reshard", fields(&["stream", "before", "after", "steps"]), json!({}));
        }
        "slot" => {
            let mut details = fields(&["slot", "before", "advance_to", "freed_bytes"]);
            rename(&mut details, "advance_to", "after");
            return action(
                if details["after"].is_null() { "drop-slot" } else { "advance-slot" },
                details,
                json!({}),
            );
        }
        "time-seek" => {
            let details = json!({
                "consumer": work["consumer"], "moves": [], "repeated": null, "skipped": null,
                "to_time": work["goal"]["time"], "to_snapshot": work["goal"]["snapshot"],
            });
            return action(
                "seek",
                details,
                fields(&["consumer", "stream", "goal", "takes_snapshot"]),
            );
        }
        "pass" => {
            work["kind"] = "queue-scan".into();
            let mut purpose =
                Some(work["redrive"].take()).filter(|it| it.is_null() || it.is_object())?;
            purpose["kind"] = if purpose.is_null() { "browse" } else { "redrive" }.into();
            work["purpose"] = purpose;
            rename(&mut work, "most_held", "max_held");
            subscription(&mut work);
        }
        "copy" => {
            let source = work.get_mut("source").filter(|source| source.is_object())?;
            if source["kind"] == "tap" {
                source["kind"] = "subscription".into();
            }
            rename(source, "site", "cluster");
            rename(&mut source["cluster"], "cluster", "id");
            rename(source, "incarnation", "unique_id");
            subscription(source);
            work["targets"]
                .as_array_mut()?
                .iter_mut()
                .for_each(|it| rename(it, "incarnation", "unique_id"));
        }
        _ => rename(&mut work, "incarnations", "unique_ids"),
    }
    rename(&mut work, "incarnation", "unique_id");
    Some(work)
}

fn subscription(holder: &mut Value) {
    rename(holder, "tap", "subscription");
    if let Some(source) = holder.get_mut("subscription").filter(|source| source.is_object()) {
        rename(source, "subscription", "name");
        source["via"] = match source["mirror_days"].as_u64() {
            Some(days) => json!({"kind": "temporary", "days": days}),
            None => json!({"kind": "direct"}),
        };
    }
}
