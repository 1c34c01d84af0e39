# What the privileged children need: hashing, the sandbox and capabilities.
DAEMON_LIBS += -lgcrypt -lseccomp -lcap
