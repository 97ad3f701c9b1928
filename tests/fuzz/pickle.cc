// The input is a Horovod worker's registration, before base64 and after.

#include <openssl/evp.h>

#include "base/error.h"
#include "launcher/elastic/horovod_workers/registration.h"
#include "target.h"

using namespace hvdrun;

void fuzz(std::string_view input) {
  std::string encoded(2 * input.size() + 5, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()),
                                 reinterpret_cast<const unsigned char*>(input.data()),
                                 static_cast<int>(input.size())));
  for (const std::string_view body : {std::string_view(encoded), input}) {
    try {
      const elastic::Registration registration = elastic::read_registration(body);
      HVDRUN_CHECK(registration.port != 0 && registration.key.size() < input.size());
    } catch (const Error& error) {
      HVDRUN_CHECK(*error.what() != '\0');
    }
  }
}
