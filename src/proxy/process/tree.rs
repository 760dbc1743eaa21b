//! The processes that a server has started, followed even after their parents have gone.

use std::collections::HashSet;

use libc::pid_t;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Process {
    pid: pid_t,
    /// Tells it from a later process with the same id.
    started: String,
}

#[derive(Debug)]
pub struct Tree {
    server: pid_t,
    members: HashSet<Process>,
}

impl Tree {
    pub fn new(server: pid_t) -> Self {
        Self { server, members: HashSet::new() }
    }

    /// The ids of the members that are alive now.
    ///
    /// Orphans that fell to this process count, unless they have a session of their own: those are daemons, such as
    /// the monitor or a browser opened for a login, and have left the tree on purpose.
    pub fn refresh(&mut self) -> Vec<pid_t> {
        let table = table();
        // SAFETY: these calls only read process ids.
        let (own_pid, session) = (unsafe { libc::getpid() }, |pid| unsafe { libc::getsid(pid) });
        let is_root = |process: &Process, parent| {
            self.members.contains(process)
                || (parent == own_pid && (process.pid == self.server || session(process.pid) == session(0)))
        };
        let mut members: Vec<&Process> = table.iter().filter(|row| is_root(&row.0, row.1)).map(|row| &row.0).collect();
        let mut next = 0;
        while let Some(member) = members.get(next).map(|member| member.pid) {
            let children: Vec<_> = table.iter().filter(|row| row.1 == member && !members.contains(&&row.0)).collect();
            members.extend(children.into_iter().map(|row| &row.0));
            next += 1;
        }
        self.members = members.into_iter().cloned().collect();
        self.members.iter().map(|member| member.pid).collect()
    }
}

/// Every living process, with its parent.
fn table() -> Vec<(Process, pid_t)> {
    if cfg!(target_os = "linux") { table_from_proc() } else { table_from_ps() }
}

fn table_from_proc() -> Vec<(Process, pid_t)> {
    let row = |entry: std::fs::DirEntry| {
        let pid: pid_t = entry.file_name().to_str()?.parse().ok()?;
        let (_, fields) = crate::system::lineage::stat(pid)?;
        let process = Process { pid, started: fields.get(19)?.clone() };
        (fields[0] != "Z").then_some((process, fields[1].parse().ok()?))
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(row).collect()
}

fn table_from_ps() -> Vec<(Process, pid_t)> {
    let mut ps = std::process::Command::new("/bin/ps");
    ps.args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "lstart="]).stdout(std::process::Stdio::piped());
    let Ok((ps, output)) = ps.spawn().and_then(|ps| Ok((ps.id(), ps.wait_with_output()?))) else { return Vec::new() };
    let row = |line: &str| {
        let mut fields = line.split_whitespace();
        let (pid, parent): (pid_t, pid_t) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let is_alive = !fields.next()?.starts_with('Z') && pid.unsigned_abs() != ps;
        is_alive.then(|| (Process { pid, started: fields.collect() }, parent))
    };
    String::from_utf8_lossy(&output.stdout).lines().filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_tables_know_this_process_and_its_parent() {
        let own = (std::process::id().cast_signed(), std::os::unix::process::parent_id().cast_signed());
        for table in [super::table(), super::table_from_ps()] {
            assert!(table.iter().any(|(process, parent)| (process.pid, *parent) == own && !process.started.is_empty()));
        }
    }
}
