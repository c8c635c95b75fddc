# For the one workspace that has 'scheduling.publish', beside its apply policy.

namespace "reconciler-shared" {
  capabilities = ["list-jobs", "read-job"]

  variables {
    path "*" {
      capabilities = ["read", "write", "destroy"]
    }
  }
}

# A sign beside each team's state, for tokens that cannot see the namespace above. Nomad uses only the closest match, so
# repeat these paths in any block of the apply policy that does not have "reconciler/*".
namespace "*" {
  capabilities = ["list-jobs", "read-job"]

  variables {
    path "reconciler/*" {
      capabilities = ["list"]
    }

    path "reconciler/~~published" {
      capabilities = ["list", "write", "destroy"]
    }
  }
}
