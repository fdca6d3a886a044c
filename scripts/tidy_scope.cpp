// A plugin that scripts/tidy loads into clang-tidy, so that its checks pass over what system headers declare.
// They would spend most of their time there, on findings that are never shown. The price is that
// bugprone-forward-declaration-namespace does not compare our declarations with theirs, and that no check sees
// an instance of a partial specialisation that we add to one of their templates, such as std::hash.

#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Basic/SourceManager.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

#include <memory>
#include <string>
#include <vector>

namespace {

class narrow_scope : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> ours;
    for (clang::Decl* each : context.getTranslationUnitDecl()->decls()) {
      if (!context.getSourceManager().isInSystemHeader(each->getLocation())) ours.push_back(each);
    }
    context.setTraversalScope(ours);
  }
};

class plugin : public clang::PluginASTAction {
 protected:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<narrow_scope>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<plugin> registered("tidy-scope", "leaves system headers out");

}  // namespace
