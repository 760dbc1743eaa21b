-- A proxy has many connections, and one of them can carry many people's sessions.
CREATE INDEX turns_by_writer_session ON turns (writer, COALESCE(host_session, ''), key) WHERE writer IS NOT NULL;
