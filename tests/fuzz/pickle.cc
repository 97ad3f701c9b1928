// The input is a Horovod worker's registration, before base64 and after.

#include "base/crypto.h"
#include "base/error.h"
#include "launcher/elastic/horovod_workers/registration.h"
#include "target.h"

using namespace hvdrun;

void fuzz(std::string_view input) {
  const std::string encoded = crypto::to_base64(input);
  for (const std::string_view body : {std::string_view(encoded), input}) {
    try {
      const elastic::Registration registration = elastic::read_registration(body);
      HVDRUN_CHECK(registration.port != 0 && registration.key.size() < input.size());
    } catch (const Error& error) {
      HVDRUN_CHECK(*error.what() != '\0');
    }
  }
}
